package document

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/resource"
)

type sample struct {
	Text    string             `json:"text"`
	Labels  map[string]string  `json:"labels"`
	Count   int32              `json:"count"`
	Enabled *bool              `json:"enabled"`
	Size    *resource.Quantity `json:"size"`
	Data    []byte             `json:"data"`
	Items   []sample           `json:"items"`
	Free    any                `json:"free"`
}

// convert returns a file's documents as JSON, or else its problems.
func convert(text string) string {
	var documents, problems []string
	problem := Read([]byte(text), func(doc Document) *Problem {
		converted := doc.Convert(Options{Shape: reflect.TypeFor[sample]()})
		for _, problem := range slices.Concat(converted.Invalid, converted.Unknown, doc.Repeated) {
			problems = append(problems, problem.In("f"))
		}
		documents = append(documents, string(converted.JSON))
		return nil
	})
	if problem != nil {
		return problem.In("f")
	}
	if len(problems) > 0 {
		return strings.Join(problems, "\n")
	}
	return strings.Join(documents, " ")
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func syntax(message string) string {
	return "f: not valid YAML or JSON: yaml: " + message + "; " + syntaxCure
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"CRLF":                              {"text: |\r\n  a\r\n  b\r\n---\r\ncount: 1\r\n", `{"text":"a\nb\n"} {"count":1}`},
		"byte-order mark":                   {"\ufefftext: a\n---\ntext: b", `{"text":"a"} {"text":"b"}`},
		"UTF-16 LE":                         {utf16(unicode.LittleEndian, unicode.UseBOM, "text: é"), `{"text":"é"}`},
		"UTF-16 BE JSON":                    {utf16(unicode.BigEndian, unicode.UseBOM, `{"text": "é"}`), `{"text":"é"}`},
		"JSON stream":                       {"{\n\t\"text\": \"\\ud83d\\ude00\\/\"\n}{\"free\": [1e3, 1.5, -2, null, \"yes\"]}", `{"text":"😀/"} {"free":[1000,1.5,-2,null,"yes"]}`},
		"JSON between dashes":               {"{\"count\": 1}\n---\n{\"count\": 2}\n", `{"count":1} {"count":2}`},
		"JSON, then a tab":                  {"{\"count\": 1}\n\t", `{"count":1}`},
		"a quoted first key":                {`"text": a`, `{"text":"a"}`},
		"JSON at first":                     {`{"text": "` + strings.Repeat("a", 9000) + `", count: 2}`, `{"count":2,"text":"` + strings.Repeat("a", 9000) + `"}`},
		"an anchor as text and as a number": {"count: &n 010\ntext: *n", `{"count":8,"text":"010"}`},
		"flow YAML":                         {"{text: a, count: 2}", `{"count":2,"text":"a"}`},
		"empty documents":                   {"# only a comment\n---\n---\nnull\n---\ntext: a # why\n...\n", `{"text":"a"}`},
		"nothing":                           {"", ""},
		"unquoted in text":                  {"labels: {a: 1.10, b: true, c: 010, d: 2024-01-02, e: no, 5: 1e3}", `{"labels":{"5":"1e3","a":"1.10","b":"true","c":"010","d":"2024-01-02","e":"no"}}`},
		"kubectl's meanings":                {"enabled: yes\ncount: 0644\nfree: [on, 'on', 2024-01-02, 0x10]", `{"count":420,"enabled":true,"free":[true,"on","2024-01-02",16]}`},
		"anchors":                           {"labels: &l {a: x, b: x}\nitems:\n- labels: *l\n- labels: {b: own, <<: [*l, {a: late, c: z}]}", `{"items":[{"labels":{"a":"x","b":"x"}},{"labels":{"a":"x","b":"own","c":"z"}}],"labels":{"a":"x","b":"x"}}`},

		"key twice":        {"text: a\nitems:\n- count: 1\n  count: 2", `f:4: key "count" is given twice, first on line 3`},
		"JSON key twice":   {"{\"text\": \"a\",\n\"text\": \"b\"}", `f:2: key "text" is given twice, first on line 1`},
		"misspelt":         {"items:\n- lables: {}", `f:2: items[0].lables: unknown field; did you mean "labels"?`},
		"wrong types":      {"count: '1'\nenabled: maybe\nitems: {}\ntext: [a]", "f:1: count: must be a whole number that fits 32 bits, without quotes\nf:2: enabled: must be true or false\nf:3: items: must be a list, not a mapping\nf:4: text: must be text, not a list"},
		"overflow":         {"count: 3000000000", "f:1: count: must be a whole number that fits 32 bits"},
		"quantity":         {"size: 1GB", "f:1: size: must be a quantity, such as 500m or 1Gi"},
		"huge quantity":    {"size: '1e999999999'", "f:1: size: must be a quantity, such as 500m or 1Gi"},
		"secret not shown": {"data: hunter2!", "f:1: data: must be base64"},
		"infinity":         {"free: .inf", "f:1: free: JSON has no such value; quote it if it is text, and remove any !!tag"},
		"template":         {"free: {{ value }}", "f:1: a key must be plain text; quote a value that starts with {{"},
		"Latin-1":          {"count: 1\ntext: caf\xe9", "f:2: this is not UTF-8; save the file as UTF-8"},
		"UTF-16, no mark":  {utf16(unicode.LittleEndian, unicode.IgnoreBOM, "text: a"), syntax("control characters are not allowed")},
		"no-break space":   {"text: a\ncount:\u00a01\nfree: b", syntax("line 2: could not find expected ':'")},
		"unknown anchor":   {"text: a\nfree: *missing", syntax("unknown anchor 'missing' referenced")},
		"tab":              {"labels:\n\ta: b", syntax("line 2: found character that cannot start any token")},
		"YAML after JSON":  {"{\n\"count\": 1\n}\n---\ncount: x", "f:5: count: must be a whole number that fits 32 bits"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := convert(test.text); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	laughs := func(format string) string {
		text := "free:\n- &a0 {k: v}\n"
		for i := range 30 {
			text += fmt.Sprintf(format, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
		}
		return text
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for name, test := range map[string]struct{ text, want string }{
		"alias bomb":                     {laughs("- &a%d [%s]\n"), "aliases expand"},
		"merges that come to little":     {laughs("- &a%d {<<: [%s]}\n"), `{"k":"v"}]}`},
		"a wide merge, many times":       {laughs("- &a%d {<<: {k: [%s]}}\n"), "aliases expand"},
		"alias cycle":                    {"free: &a [*a]", "nest more than 200"},
		"merge cycle":                    {"free: &a {<<: *a}", "nest more than 200"},
		"deep YAML":                      {"free: " + nested(maxDepth+1), "nest more than 200"},
		"deep JSON":                      {`{"free": ` + nested(maxDepth+1) + "}", "nest more than 200"},
		"very deep":                      {`{"free": ` + nested(50_000) + "}", "exceeded max depth"},
		"deep by aliases":                {"free: [&a " + nested(150) + ", " + strings.Replace(nested(150), "[]", "[*a]", 1) + "]", "nest more than 200"},
		"an anchor redefined as a cycle": {"free: [&a x, &a [*a]]", "nest more than 200"},
		"one long text, many times":      {"free: [&a " + strings.Repeat("x", 100_000) + strings.Repeat(", *a", 20) + "]", "aliases expand"},
		"just deep":                      {"free: " + nested(maxDepth), `{"free":[[`},
		"too many pairs":                 {"free: [" + strings.Repeat("a: b,", MaxEntries/2) + "]", "more than 700000 lines and list entries"},
		"too many keys":                  {"free: [" + strings.Repeat("?a,", MaxEntries/2) + "]", "more than 700000 lines and list entries"},
		"too many items":                 {"free: [" + strings.Repeat("a,", MaxEntries) + "]", "more than 700000 lines and list entries"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := convert(test.text); !strings.Contains(got, test.want) {
				t.Errorf("got %.200s, want %s", got, test.want)
			}
		})
	}
}
