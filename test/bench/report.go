package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"

	"github.com/revisor-k8s/revisor/test/cluster"
)

const mebibyte = 1 << 20

// report is two tables: what was measured, and how that compares with each target.
type report struct {
	measurements, verdicts [][]string
	// verbose adds the kinds of request to each line of progress.
	verbose bool
	// timeline adds each of Revisor's requests.
	timeline bool
}

func (r *report) measured(work, tool string, m measurement) {
	cells := []string{
		work, tool, seconds(m.wall), seconds(m.clientCPU), seconds(m.serverCPU), strconv.Itoa(len(m.requests)), strconv.Itoa(len(m.writes())),
	}
	r.measurements = append(r.measurements, cells)
	fmt.Fprintln(os.Stderr, "measured:", strings.Join(cells, "  "))
	if r.verbose {
		printCounts(m)
	}
	if r.timeline && tool == nameRevisor {
		printTimeline(m)
	}
}

func printTimeline(m measurement) {
	for _, request := range slices.SortedFunc(slices.Values(m.requests), func(a, b cluster.Request) int { return a.Received.Compare(b.Received) }) {
		line := fmt.Sprintf("%8d ms %+6d  %s", request.Received.Sub(m.start).Milliseconds(), request.Answered.Sub(request.Received).Milliseconds(), request)
		if request.DryRun() {
			line += ", dry run"
		}
		fmt.Fprintln(os.Stderr, line)
	}
}

func printCounts(m measurement) {
	counts := map[string]int{}
	for _, request := range m.requests {
		kind := fmt.Sprintf("%s %s (%d)", request.Verb, cmp.Or(path.Join(request.Resource, request.Subresource), "discovery"), request.Code)
		if request.DryRun() {
			kind += ", dry run"
		}
		counts[kind]++
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(os.Stderr, "%8d %s\n", counts[kind], kind)
	}
}

func (r *report) judge(work, target string, met bool, format string, args ...any) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	r.verdicts = append(r.verdicts, []string{work, target, fmt.Sprintf(format, args...), verdict})
}

func (r *report) judgeRatio(work string, ours time.Duration, limit float64, peer string, theirs time.Duration) {
	if theirs == 0 {
		return // It was not measured.
	}
	ratio := ours.Seconds() / theirs.Seconds()
	r.judge(work, fmt.Sprintf("≤ %g × %s", limit, peer), ratio <= limit, "%.2f × (%s s of %s s)", ratio, seconds(ours), seconds(theirs))
}

func (r *report) print(out io.Writer) {
	printTable(out, []string{"Work", "Tool", "Seconds", "Its CPU", "API server's CPU", "Requests", "Writes"}, r.measurements)
	printTable(out, []string{"Work", "Target", "Measured", "Verdict"}, r.verdicts)
}

// printTable writes Markdown that also lines up in a terminal.
func printTable(out io.Writer, headings []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintln(out)
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, cells := range append([][]string{headings, slices.Repeat([]string{"---"}, len(headings))}, lines...) {
		fmt.Fprintf(table, "| %s\t|\n", strings.Join(cells, "\t| "))
	}
	_ = table.Flush() // There is nowhere else to report to.
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()) }

func median[T any](samples []T, value func(T) time.Duration) T {
	return slices.SortedFunc(slices.Values(samples), func(a, b T) int { return cmp.Compare(value(a), value(b)) })[len(samples)/2]
}

func describeMachine() string {
	description := fmt.Sprintf("%s/%s, %s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.Version(), runtime.NumCPU())
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			description += " of " + cpus[0].ModelName
		}
	}
	return description
}
