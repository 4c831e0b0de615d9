package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestValuesFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"a": "m: {x: 1, z: 1}\nl: [1, 2]\n", "b": "\ufeffm: {x: null}\r\n---\r\nl: [yes]\r\n", "empty": "# nothing\n",
		"wide": "\xff\xfea\x00:\x00 \x001\x00", "list": "\n- a\n", "broken": "a: [\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, test := range []struct{ base, args, want, fault string }{
		{args: "-f empty"},
		{args: "--values a --values b", want: `{"l":[true],"m":{"x":null,"z":1}}`},
		{args: "--set l[1]=5,m.z=null --values a", want: `{"l":[1,5],"m":{"x":1,"z":null}}`},
		{base: `{"k":1,"m":{"w":1}}`, args: "-f - --set-string k=2", want: `{"k":"2","m":{"in":1,"w":1}}`},
		{args: "-f wide", want: `{"a":1}`},
		{args: "-f list", fault: "list:2: values must be a mapping"},
		{args: "-f broken", fault: "broken: not valid YAML"},
		{args: "-f none", fault: "--values: open none"},
		{args: "--set password=a,canary", fault: "--set password: write KEY=VALUE"},
	} {
		cmd := &cobra.Command{}
		cmd.SetIn(strings.NewReader("m: {in: 1}"))
		flags := addValuesFlags(cmd)
		if err := cmd.ParseFlags(strings.Fields(test.args)); err != nil || !flags.given() {
			t.Fatal(test.args, err)
		}
		for range 2 { // An edit that meets a conflict reads them again.
			got, err := flags.over([]byte(test.base))
			if string(got) != test.want || (err == nil) != (test.fault == "") ||
				err != nil && (!strings.Contains(err.Error(), test.fault) || strings.Contains(err.Error(), "canary")) {
				t.Errorf("%s: got %s, %v; want %s%s", test.args, got, err, test.want, test.fault)
			}
		}
	}
}
