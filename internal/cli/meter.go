package cli

import (
	"io"
	"sync"
	"time"

	"github.com/revisor-k8s/revisor/internal/terminal"
)

// meter keeps a line of progress up to date below what is printed. Off a terminal, it adds that line now and then.
type meter struct {
	mutex  sync.Mutex
	screen *terminal.Screen
	stop   func()
}

func startMeter(out io.Writer, progress func() string) *meter {
	m := &meter{screen: terminal.NewScreen(out)}
	ticker := time.NewTicker(15 * time.Second)
	if m.screen.Live() {
		ticker.Reset(200 * time.Millisecond)
	}
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ticker.C:
				m.show(terminal.Row{Style: terminal.Faint, Text: progress()})
			case <-stopped:
				return
			}
		}
	})
	m.stop = func() {
		close(stopped)
		running.Wait()
		m.print()
	}
	return m
}

func (m *meter) show(row terminal.Row) {
	if !m.screen.Live() {
		m.print(row)
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.screen.Redraw([]terminal.Row{row})
}

// print writes rows that stay.
func (m *meter) print(rows ...terminal.Row) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.screen.Live() {
		m.screen.Redraw(nil)
	}
	printRows(m.screen, rows)
}
