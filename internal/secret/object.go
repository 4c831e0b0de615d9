package secret

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Found is a value that is a secret, or holds some.
type Found struct {
	Value any
	// Masked is what may be shown of it.
	Masked string
	// Secrets are the parts that Masked leaves out.
	Secrets []string
}

// Replace returns content, which is decoded JSON, with what replacement gives in place of each value that holds a
// secret. It does not change content, but shares with it the maps and lists that hold none.
func Replace(content any, replacement func(Found) any) any {
	replaced, _ := walker(replacement).walk(content, place{})
	return replaced
}

// Masked is Replace with what may be shown.
func Masked(content any) any { return Replace(content, func(found Found) any { return found.Masked }) }

// In reports whether decoded JSON holds a secret.
func In(content any) bool {
	_, found := walker(func(Found) any { return nil }).walk(content, place{})
	return found
}

// Values returns the secrets in decoded JSON, encoded and decoded, for Redact to find in a message that quotes them.
func Values(content any) []string {
	var values []string
	Replace(content, func(found Found) any {
		for _, value := range found.Secrets {
			values = append(values, value, base64.StdEncoding.EncodeToString([]byte(value)))
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
				values = append(values, string(decoded))
			}
			if decoded, err := url.PathUnescape(value); err == nil {
				values = append(values, decoded)
			}
		}
		return nil
	})
	slices.Sort(values)
	return slices.Compact(values)
}

// role is what a value's surroundings say of it.
type role int

const (
	field role = iota
	// variableValue is the value of a name and value pair.
	variableValue
	// hidden is a secret, whatever it is called.
	hidden
	// secretBody is a patch that is aimed at a Secret.
	secretBody
	// anyBody is a patch that names no kind, and so may be applied to a Secret.
	anyBody
	// grouped is below a name such as "credentials".
	grouped
	// inBase64 is a ConfigMap's binaryData.
	inBase64
	// schema describes values, and has none but its defaults.
	schema
)

// place is where a value stands.
type place struct {
	name string
	role role
	// depth counts the documents that are nested in strings around it.
	depth int
	marks marks
}

func (p place) with(name string, role role) place {
	return place{name: name, role: role, depth: p.depth}
}

type walker func(Found) any

// walk returns the value with its secrets replaced, and whether it had any.
func (w walker) walk(value any, at place) (any, bool) {
	var found Found
	switch typed := value.(type) {
	case nil, bool:
	case map[string]any:
		return w.walkMap(typed, at)
	case []any:
		return w.walkList(typed, at)
	case string:
		found = inString(typed, at)
	case float64:
		found = inString(strconv.FormatFloat(typed, 'f', -1, 64), at)
	default:
		found = inString(fmt.Sprint(typed), at)
	}
	if len(found.Secrets) == 0 {
		return value, false
	}
	found.Value = value
	return w(found), true
}

func (w walker) walkMap(fields map[string]any, at place) (any, bool) {
	var replaced map[string]any
	marked := slices.Concat(at.marks, marksOn(fields))
	for key, value := range fields {
		if next, found := w.walk(value, marked.into(key, placeOf(key, fields, at))); found {
			if replaced == nil {
				replaced = maps.Clone(fields)
			}
			replaced[key] = next
		}
	}
	if replaced == nil {
		return fields, false
	}
	return replaced, true
}

func (w walker) walkList(items []any, at place) (any, bool) {
	var replaced []any
	var previous string
	for i, item := range items {
		itemAt := at.marks.into(strconv.Itoa(i), at)
		if strings.HasPrefix(previous, "-") && at.role != schema &&
			(isSecretFlag(previous, fmt.Sprint(item)) || isLoginFlag(previous, text(item))) {
			itemAt.role = hidden
		}
		if next, found := w.walk(item, itemAt); found {
			if replaced == nil {
				replaced = slices.Clone(items)
			}
			replaced[i] = next
		}
		previous = text(item)
	}
	if replaced == nil {
		return items, false
	}
	return replaced, true
}

// placeOf says where the value under one key of a map stands.
func placeOf(key string, fields map[string]any, at place) place {
	switch {
	case at.role == hidden:
		return at
	case at.role == schema && key == "default":
		return at.with(at.name, field)
	case at.role == schema, key == "openAPIV3Schema":
		return at.with(key, schema)
	case key == "value" && fields["op"] != nil && fields["path"] != nil:
		return placeOfOperand(text(fields["path"]), fields["value"], at)
	case isSecretContent(key, fields, at):
		return at.with(key, hidden)
	case key == "patch":
		return at.with(key, roleOfPatch(fields))
	case key == "binaryData", at.role == inBase64:
		return at.with(key, inBase64)
	case key == "key" && (fields["name"] != nil || fields["secretName"] != nil):
		return at.with(key, field) // It picks an entry of a Secret.
	case at.role == grouped, at.role == field && isGroup(at.name):
		return at.with(key, grouped)
	case key != "value":
		return at.with(key, field)
	case fields["name"] != nil:
		return at.with(text(fields["name"]), variableValue)
	}
	return at.with(at.name, field) // As in password: {value: x}.
}

// envelope has the keys of a Secret, or of a patch for one, that say what it is.
var envelope = []string{"apiVersion", "kind", "metadata", "type", "$patch"}

// isSecretContent reports whether a key holds what a Secret is for. A misspelt key holds that just as well.
func isSecretContent(key string, fields map[string]any, at place) bool {
	isOperation := fields["op"] != nil && (key == "op" || key == "path" || key == "from")
	switch lower := strings.ToLower(key); {
	case isOperation, slices.Contains(envelope, key):
		return false
	case lower == "stringdata", at.role == secretBody, fields["kind"] == "Secret" && fields["metadata"] != nil:
		return true
	default: // This may be another kind's patch, or only a reference to a Secret.
		return (at.role == anyBody || fields["kind"] == "Secret") &&
			(strings.Contains(lower, "data") || strings.HasPrefix(lower, "string"))
	}
}

func inString(value string, at place) Found {
	switch {
	case value == "" || value == Mask || at.role == schema:
		return Found{}
	case at.role == hidden,
		at.role == secretBody && at.name != "patch",
		at.role == grouped && isNamedSecret("password_"+path.Base(at.name), value),
		at.role == inBase64 && holdsEncoded(value, at),
		at.role == variableValue && isNamedSecret(at.name, value),
		at.role == field && isSecretField(at.name, value):
		return whole(value)
	case at.role != secretBody && !strings.ContainsAny(value, ":=@ _-.<"):
		return Found{}
	}
	// A parser's message may pass for YAML, and would no longer be known once it was written anew.
	quoted := Found{Masked: value}.without(find(value, parserQuotes))
	found, parsed := inDocument(quoted.Masked, at)
	found.Secrets = append(found.Secrets, quoted.Secrets...)
	shown := found.Masked
	spans := slices.Concat(passwords(shown, at), find(shown, tokens), assignments(shown), settings(shown),
		inFormats(shown, at), blocks(shown, parsed))
	if name, rest, _ := strings.Cut(shown, "="); isSecretFlag(name, rest) && !strings.Contains(rest, " --") {
		spans = append(spans, span{len(name) + 1, len(shown)}) // An argument is one value, whatever characters it has.
	}
	return found.without(spans)
}

// without moves parts of what is shown to the secrets.
func (f Found) without(spans []span) Found {
	for _, s := range spans {
		if part := f.Masked[s.start:s.end]; part != Mask {
			f.Secrets = append(f.Secrets, part)
		}
	}
	f.Masked = mask(f.Masked, spans)
	return f
}

// holdsEncoded judges a file in base64 as it would be judged in the clear.
func holdsEncoded(value string, at place) bool {
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		decoded = []byte(value)
	}
	// Without its zero bytes and its byte order mark, the ASCII of a file in UTF-16 or UTF-32 reads as in UTF-8.
	narrowed := strings.ToValidUTF8(strings.ReplaceAll(string(decoded), "\x00", ""), "")
	forms := slices.Compact([]string{string(decoded), strings.TrimPrefix(narrowed, "\ufeff")})
	return slices.ContainsFunc(forms, func(file string) bool {
		return len(inString(file, at.with(at.name, field)).Secrets) > 0
	})
}

func whole(value string) Found { return Found{Masked: Mask, Secrets: []string{value}} }

var (
	// proxyLogin takes whatever is before a proxy's last "@", since that address has no path.
	proxyLogin = regexp.MustCompile(`(?s)^(?:\w+://)?[^:]*:(.+)@`)
	// onlyLogin is a value that is user:password@host, and no more.
	onlyLogin = regexp.MustCompile(`^[^:/@\s]+:([^/\s]+)@[\w.-]+$`)
	// onlyURL is a value that is one URL with a login, whose password may then have quotes and spaces.
	onlyURL = regexp.MustCompile(`^[\w+:.-]+://([^\s/:@]*:.*@[^\s"]+)$`)
)

// passwords finds those of the logins in a value. The user's name stays, since a reader of a diff wants it.
func passwords(value string, at place) []span {
	if !strings.Contains(value, "@") {
		return nil
	}
	found := logins(value)
	if m := onlyURL.FindStringSubmatchIndex(value); m != nil && strings.Count(value, "://") == 1 &&
		!digest.MatchString(value) {
		found = append(found, urlLogin(value[m[2]:], m[2])...)
	}
	var spans []span
	for _, login := range found {
		spans = append(spans, span{login.password, login.end})
	}
	var m []int
	if strings.HasSuffix(strings.ToLower(at.name), "proxy") {
		m = proxyLogin.FindStringSubmatchIndex(value)
	} else if at.role == variableValue && !strings.HasPrefix(value, "mailto:") {
		m = onlyLogin.FindStringSubmatchIndex(value)
	}
	if m != nil && !digest.MatchString(value) && !strings.HasPrefix(value[m[2]:], "//") {
		spans = append(spans, span{m[2], m[3]})
	}
	return spans
}

func text(value any) string {
	s, _ := value.(string)
	return s
}
