package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/strvals"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/render"
)

// valuesFlags give a chart its values, as Helm's flags of the same names do.
type valuesFlags struct {
	files, settings, texts []string
	cmd                    *cobra.Command
	// contents has each file that was read, since a pipe can be read only once.
	contents map[string][]byte
}

func addValuesFlags(cmd *cobra.Command) *valuesFlags {
	f, flags := &valuesFlags{cmd: cmd, contents: map[string][]byte{}}, cmd.Flags()
	flags.StringSliceVarP(&f.files, "values", "f", nil,
		"a `FILE` with a chart's values, or - for standard input; of several the last wins")
	flags.StringArrayVar(&f.settings, "set", nil, "a chart's value as `KEY=VALUE`, such as image.tag=v2; it wins over --values")
	flags.StringArrayVar(&f.texts, "set-string", nil, "as --set, but `KEY=VALUE` is text even if it looks like a number")
	return f
}

func (f *valuesFlags) given() bool { return len(f.files)+len(f.settings)+len(f.texts) > 0 }

// over returns the flags' values on top of some others. Both are a JSON object, or nil for none.
func (f *valuesFlags) over(base []byte) ([]byte, error) {
	values := map[string]any{}
	if len(base) > 0 {
		if err := kjson.Unmarshal(base, &values); err != nil {
			return nil, fmt.Errorf("the config's values: %w", err)
		}
	}
	for _, file := range f.files {
		data, err := f.read(file)
		if err != nil {
			return nil, fmt.Errorf("--values: %w", err)
		}
		more, err := chart.ParseValues(file, data)
		if err != nil {
			return nil, err
		}
		values = chart.MergeValues(values, more)
	}
	if err := setValues(values, "--set", f.settings, strvals.ParseInto); err != nil {
		return nil, err
	}
	if err := setValues(values, "--set-string", f.texts, strvals.ParseIntoString); err != nil || len(values) == 0 {
		return nil, err
	}
	return json.Marshal(values)
}

// setValues leaves out the parser's error, which quotes a part of the value. That may be a password with a comma.
func setValues(values map[string]any, flag string, settings []string, parse func(string, map[string]any) error) error {
	for _, setting := range settings {
		if parse(setting, values) != nil {
			key, _, _ := strings.Cut(setting, "=")
			return fmt.Errorf(`%s %s: write KEY=VALUE, as in a.b[0]=c, with \, for a comma in the value; `+
				"no part of the key may have a value of another type already", flag, key)
		}
	}
	return nil
}

func (f *valuesFlags) read(name string) ([]byte, error) {
	if data, known := f.contents[name]; known {
		return data, nil
	}
	input := f.cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	} else if config := f.cmd.Flag("config"); config != nil && config.Value.String() == "-" {
		return nil, errors.New("--config reads standard input too; give one of them a file")
	}
	data, err := io.ReadAll(io.LimitReader(input, render.MaxConfigBytes+1))
	if len(data) > render.MaxConfigBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the limit", name, render.MaxConfigBytes>>20)
	}
	f.contents[name] = data
	return data, err
}
