package secret

import (
	"regexp"
	"strings"
)

// format is how one kind of file gives a value to a name. Each match has the hint in it.
type format struct {
	hint string
	// pattern has groups called "value", and maybe "name". Of each, the one that took part in the match counts.
	pattern  *regexp.Regexp
	isSecret func(name, value string) bool
}

const (
	xmlName   = `\b(?:name|key)=["'](?P<name>[^"'<>]+)["']`
	xmlValue  = `\bvalue=(?:"(?P<value>[^"]*)"|'(?P<value>[^']*)')`
	xmlText   = `\s*(?:<!\[CDATA\[(?P<value>(?s:.*?))(?:\]\]>|$)|(?P<value>[^<]*[^<\s])\s*</)`
	continued = `(?P<value>(?:[^\r\n]*\\\r?\n)+[^\r\n]*)`
	oneWord   = `(?:"(?P<value>[^"\n]*)"|'(?P<value>[^'\n]*)'|(?P<value>[^\s=:]\S*))`
)

var formats = []format{
	{"</", regexp.MustCompile(`<(?P<name>[\w.:-]+)(?:\s[^<>]*)?>` + xmlText), isSecretField},
	{"</", regexp.MustCompile(xmlName + `[^<>]*>(?:\s*<value>)?` + xmlText), isNamedSecret},
	{"</name>", regexp.MustCompile(`<name>(?P<name>[^<]+)</name>\s*<value>` + xmlText), isNamedSecret},
	{"value=", regexp.MustCompile(xmlName + `[^<>]*?` + xmlValue), isNamedSecret},
	{"value=", regexp.MustCompile(xmlValue + `[^<>]*?` + xmlName), isNamedSecret},
	// TOML's strings of several lines.
	{`"""`, regexp.MustCompile(`(?s)(?P<name>[\w.-]+)"? *= *"""\s*(?P<value>.*?)\s*(?:"""|$)`), isSecretField},
	{`'''`, regexp.MustCompile(`(?s)(?P<name>[\w.-]+)"? *= *'''\s*(?P<value>.*?)\s*(?:'''|$)`), isSecretField},
	// A properties file may have a colon, or only a space, between a name and its value.
	{":", regexp.MustCompile(`(?m)^[ \t]*(?P<name>[\w.-]+)[ \t]*:(?P<value>\S[^\r\n]*)`), isSecretProperty},
	{"", regexp.MustCompile(`(?m)^[ \t]*(?P<name>\w[\w.-]*)[ \t]+` + oneWord + `[ \t\r]*(?:#.*)?$`), isSecretDirective},
	// A backslash continues a property's value on the next line.
	{`\`, regexp.MustCompile(`(?m)^[ \t]*(?:export )?(?P<name>[\w.-]+)[ \t]*[=:][ \t]*` + continued), isSecretField},
	{`\`, regexp.MustCompile(`(?m)^[ \t]*(?P<name>\w[\w.-]*)[ \t]+` + continued), isSecretDirective},
	// netrc.
	{"password", regexp.MustCompile(`(?m)(?:\bmachine\s+\S+|^default\s+login\s+\S+)` +
		`(?:\s+(?:login|account|port)\s+\S+)*\s+(?P<name>password)\s+` + oneWord), isNamedSecret},
	// ODBC puts a value that has a semicolon in braces.
	{"={", regexp.MustCompile(`(?i)\b(?P<name>pwd|password)=\{(?P<value>[^{\n](?:[^}\n]|\}\})*)\}`), isNamedSecret},
	{"curl", regexp.MustCompile(`\s` + loginFlags + `[ =]*` +
		`(?:"[^":\n]*:(?P<value>[^"\n]+)"|'[^':\n]*:(?P<value>[^'\n]+)'|[\w.@$%{}\\-]*:(?P<value>\S+))`),
		func(_, value string) bool { return isNamedSecret("password", value) }},
}

// inFormats finds the secrets of the formats that a message or plain prose does not have.
func inFormats(text string, at place) []span {
	if strings.HasSuffix(strings.ToLower(at.name), "image") { // vault-token:1.0 is no property.
		return nil
	}
	var spans []span
	for _, each := range formats {
		if !strings.Contains(text, each.hint) {
			continue
		}
		for _, m := range each.pattern.FindAllStringSubmatchIndex(text, -1) {
			name, value := each.group("name", m), each.group("value", m)
			if each.isSecret(text[name.start:name.end], text[value.start:value.end]) {
				spans = append(spans, value)
			}
		}
	}
	return spans
}

func (f format) group(name string, match []int) span {
	for i, called := range f.pattern.SubexpNames() {
		if called == name && match[2*i] >= 0 {
			return span{match[2*i], match[2*i+1]}
		}
	}
	return span{}
}

var (
	// endsInSecret asks more of a name than isNamedSecret does, where little else tells a setting from other text.
	endsInSecret = regexp.MustCompile(`(?i)(passw(or)?d|passphrase|pass|pwd?|secret|token|key|auth)$`)
	// plainWord is a word of prose, as in "Token expired", or nginx's word for passing a request on.
	plainWord = regexp.MustCompile(`^(Password|PASSWORD|(?i:passphrase|pass|secret|token|key|auth)|` +
		`(proxy|fastcgi|grpc|memcached|scgi|uwsgi)_pass)$`)
)

func isSecretProperty(name, value string) bool {
	return endsInSecret.MatchString(name) && !strings.HasPrefix(value, "//") && isSecretField(name, value)
}

func isSecretDirective(name, value string) bool {
	return endsInSecret.MatchString(name) && !plainWord.MatchString(name) &&
		isNamedSecret(name, strings.TrimSuffix(value, ";"))
}

// loginFlags are curl's, which take user:password.
const loginFlags = `(?:-[fiksvLS]*[uU]|--(?:proxy-)?user)`

var (
	loginFlag = regexp.MustCompile(`^` + loginFlags + `$`)
	// notLogin is what other programs take after those flags: a user and a group, a URL, or a user of Kubernetes.
	notLogin = regexp.MustCompile(`^(\d+:\d+$|\w+://|system:|\+)`)
)

func isLoginFlag(name, next string) bool {
	_, password, _ := strings.Cut(next, ":")
	return loginFlag.MatchString(name) && !notLogin.MatchString(next) && isNamedSecret("password", password)
}

// blockStart is a line of YAML whose value is on the lines below it.
var blockStart = regexp.MustCompile(`(?m)^([ \t-]*)["']?([\w./-]+)["']?:[ \t]*([|>][-+\d]*)?[ \t\r]*(?:#.*)?\n`)

// blocks finds what is indented below a secret's name. In YAML that does not parse, such as a template, nothing tells
// what its parts are, so all of it is secret.
func blocks(text string, parsed bool) []span {
	if parsed || !strings.Contains(text, "\n") {
		return nil
	}
	var spans []span
	hasSecret, done := strings.Contains(text, "kind: Secret"), 0
	for _, m := range blockStart.FindAllStringSubmatchIndex(text, -1) {
		name := text[m[4]:m[5]]
		holdsSecrets := isSecretField(name, "?") || name == "stringData" || name == "data" && hasSecret
		if m[0] < done || !holdsSecrets {
			continue
		}
		done = m[1] + blockLength(text[m[1]:], m[3]-m[2])
		if block := strings.TrimSpace(text[m[1]:done]); block != "" {
			start := m[1] + strings.Index(text[m[1]:done], block)
			spans = append(spans, span{start, start + len(block)})
		}
	}
	return spans
}

// blockLength measures the first lines of a text that belong to a key with this indent.
// A list's items may stand level with their key, and a template's actions anywhere.
func blockLength(text string, indent int) (length int) {
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		depth := len(line) - len(content)
		if depth <= indent && strings.TrimSpace(content) != "" && !strings.HasPrefix(content, "{{") &&
			(depth < indent || !strings.HasPrefix(content, "- ")) {
			break
		}
		length += len(line)
	}
	return length
}
