package cli

import (
	"flag"
	"fmt"
	"io"
	"log"
	"strconv"
	"strings"

	"k8s.io/klog/v2"

	"github.com/revisor-k8s/revisor/internal/terminal"
)

// cleanWriter takes a whole message in each write, as loggers give it, and passes it on redacted and escaped.
type cleanWriter struct{ out io.Writer }

func (w cleanWriter) Write(message []byte) (int, error) {
	_, err := fmt.Fprintln(w.out, terminal.Clean(strings.TrimSuffix(string(message), "\n")))
	return len(message), err
}

// logTo makes out the one sink of our logs and of every library's.
func logTo(out io.Writer) {
	sink := cleanWriter{out}
	log.SetOutput(sink) // log/slog writes there too.
	klog.SetOutput(sink)
	_ = setKlog("-logtostderr=false", "-one_output", "-stderrthreshold=FATAL") // They are constants.
}

func setKlog(args ...string) error {
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	return flags.Parse(args)
}

// maxVerbosity is the last level at which client-go logs no bodies. It dumps a Secret's in hex, where no mask finds it.
const maxVerbosity = 7

func setVerbosity(level int) error { return setKlog("-v", strconv.Itoa(min(level, maxVerbosity))) }
