package secret

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// shortest keeps a value such as "admin" from being blotted out of every word. A shorter one is masked only in quotes.
const shortest = 6

// Redact masks in a message the known values, and whatever has the form of a secret. Doing it twice changes nothing.
func Redact(message string, known ...string) string {
	var spans []span
	for _, value := range known {
		for _, form := range spellings(value) {
			spans = append(spans, occurrences(message, form)...)
		}
	}
	for _, login := range logins(message) {
		// A message has no use for the user's name, which may be a token itself.
		if password := message[login.password:login.end]; password != Mask {
			spans = append(spans, span{login.start, login.end})
		}
	}
	return mask(message, slices.Concat(spans, find(message, tokens), find(message, parserQuotes), assignments(message)))
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// RedactJSON is Redact for each string of a JSON document. All else in it stays as it is.
func RedactJSON(document []byte) []byte {
	return jsonString.ReplaceAllFunc(document, func(quoted []byte) []byte {
		var message string
		if !bytes.ContainsAny(quoted, ":=@ _-.") || json.Unmarshal(quoted, &message) != nil {
			return quoted
		}
		if clean := Redact(message); clean != message {
			quoted, _ = json.Marshal(clean) //nolint:errchkjson // A string always encodes.
		}
		return quoted
	})
}

// spellings returns a value as it is, and as Go and JSON quote it.
func spellings(value string) []string {
	value = strings.TrimSpace(value)
	if value == "" {
		return nil
	}
	quoted := strconv.Quote(value)
	encoded, _ := json.Marshal(value) //nolint:errchkjson // A string always encodes.
	return slices.Compact([]string{value, quoted[1 : len(quoted)-1], string(encoded[1 : len(encoded)-1])})
}

func occurrences(text, value string) []span {
	var quotes int
	if len(value) < shortest {
		value, quotes = `"`+value+`"`, 1
	}
	var spans []span
	for at := 0; ; at += len(value) {
		next := strings.Index(text[at:], value)
		if next < 0 {
			return spans
		}
		at += next
		spans = append(spans, span{at + quotes, at + len(value) - quotes})
	}
}

// span is the bytes of a text that are secret.
type span struct{ start, end int }

func mask(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var masked strings.Builder
	done := 0
	for i, s := range spans {
		if i == 0 || s.start > done {
			masked.WriteString(text[done:s.start] + Mask)
		}
		done = max(done, s.end)
	}
	return masked.String() + text[done:]
}

// login is the part of an address before its "@". Where there is only a token, password is start.
type login struct{ start, password, end int }

var (
	word   = regexp.MustCompile("[^\\s\"`]+")
	digest = regexp.MustCompile(`@sha\d+:`)
	// hostAndPort is the start of a URL with no login, whose path may have an "@".
	hostAndPort = regexp.MustCompile(`^(\[|[^:/@]*(:\d+)?/)`)
	// bareLogin is one with no scheme before it. A port or a path must follow, unlike in the user oidc:ann@example.com.
	bareLogin = regexp.MustCompile(`(?:^|[='(\[,])([\w.%+$-]+):(.+)@[\w.-]+(?::\d|[/(])`)
	portFirst = regexp.MustCompile(`^\d+/`)
)

// logins finds those in URLs, image references and database addresses. A password may have any character but a space.
func logins(text string) []login {
	if !strings.Contains(text, "@") {
		return nil
	}
	var found []login
	for _, at := range word.FindAllStringIndex(text, -1) {
		address := text[at[0]:at[1]]
		if pinned := digest.FindAllStringIndex(address, -1); pinned != nil {
			address = address[:pinned[len(pinned)-1][0]]
		}
		offset := at[0]
		for i, part := range strings.Split(address, "://") {
			if i > 0 {
				found = append(found, urlLogin(part, offset)...)
			} else if m := bareLogin.FindStringSubmatchIndex(part); m != nil && !portFirst.MatchString(part[m[4]:]) {
				found = append(found, login{offset + m[2], offset + m[4], offset + m[5]})
			}
			offset += len(part) + len("://")
		}
	}
	return found
}

// urlLogin looks at what follows a URL's "://".
func urlLogin(rest string, offset int) []login {
	end := strings.LastIndexByte(rest, '@')
	if end <= 0 || hostAndPort.MatchString(rest) {
		return nil
	}
	if first := strings.IndexByte(rest, '@'); strings.Contains(rest[first:], "/") { // The path may have one too.
		end = strings.LastIndexByte(rest[:first+strings.IndexByte(rest[first:], '/')], '@')
	}
	user, password, _ := strings.Cut(rest[:end], ":")
	switch {
	case user == "git" && password == "":
		return nil
	case password == "" || password == "x-oauth-basic":
		return []login{{offset, offset, offset + end}}
	}
	return []login{{offset, offset + len(user) + 1, offset + end}}
}

// form is a pattern that captures a secret. Each match has the hint in it, which is much faster to look for.
type form struct {
	hint    string
	pattern *regexp.Regexp
}

// parserQuotes are where YAML parsers and kubectl's decoder repeat their input. No name tells what that is:
// a password that begins with "*" is read as an anchor's name, and a manifest without a kind is quoted whole.
var parserQuotes = []form{
	{"unknown anchor", regexp.MustCompile(`unknown anchor '(.+)' referenced`)},
	{"is missing in", regexp.MustCompile(`(?s)Object '\w+' is missing in '(.+)'`)},
	{"map key", regexp.MustCompile(`(?:invalid map key:|unsupported map key of type:) (.+)`)},
	{"cannot ", regexp.MustCompile("(?s)cannot (?:decode|unmarshal) !!\\w+ `(.+)`")},
	{"contains itself", regexp.MustCompile(`anchor '(.+)' value contains itself`)},
	{"document separator", regexp.MustCompile(`invalid Yaml document separator: (.+)`)},
}

// tokens are secrets that tell what they are.
var tokens = []form{
	{"PRIVATE KEY", regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$))`)},
	{"eyJ", regexp.MustCompile(`\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)`)},
	{"earer ", regexp.MustCompile(`\b[Bb]earer ([\w.~+/=-]{16,})`)},
	{"uthorization", regexp.MustCompile(`uthorization\\*["']?(?:[:=] *|[:=,]? *\\*["'])` +
		`(?:Bearer|Basic|[Tt]oken) ([\w.~+/=-]+)`)},
	{"gh", regexp.MustCompile(`\b(gh[opsur]_\w{30,})`)},
	{"github_pat_", regexp.MustCompile(`\b(github_pat_\w{30,})`)},
	{"glpat-", regexp.MustCompile(`\b(glpat-[\w-]{20,})`)},
	{"xox", regexp.MustCompile(`\b(xox[abprs]-[\w-]{10,})`)},
	{"hooks.slack.com", regexp.MustCompile(`hooks\.slack\.com/services/([\w/]+)`)},
	{"sig=", regexp.MustCompile(`[?&;]sig=([\w%+/=.~-]+)`)},
	{"ignature=", regexp.MustCompile(`[?&;](?:X-\w+-)?[Ss]ignature=([\w%+/=.~-]+)`)},
	// A quote in a URL's password does not end the URL, unless what follows it is JSON's punctuation.
	{"@", regexp.MustCompile(`://[^\s/:@"]*:((?:[^\s/@"\x60]*["\x60]+[^\s/@"\x60,:}\]])+[^\s/@"]*"*)@[\w\[]`)},
}

func find(text string, forms []form) []span {
	var spans []span
	for _, each := range forms {
		if strings.Contains(text, each.hint) {
			for _, m := range each.pattern.FindAllStringSubmatchIndex(text, -1) {
				spans = append(spans, span{m[2], m[3]})
			}
		}
	}
	return spans
}

var (
	// assignment is name=value or "name":"value". Prose has too many colons for name: value to count.
	assignment = regexp.MustCompile(`([\w.-]+)(?:=|\\*": ?)`)
	// variable is a name and a value as JSON, YAML and Go print them.
	variable = regexp.MustCompile(`\b[Nn]ame\\*"?: ?\\*["']?([\w.-]+)\\*["']?,?\s*\\*"?[Vv]alue\\*"?: ?`)
	// parameter is a later part of a connection string, whose value may have spaces.
	parameter = regexp.MustCompile(`;([\w.-]+)=`)
	// spacedParameter is one with spaces around its name, as a message's next clause has too.
	spacedParameter = regexp.MustCompile(`; *([\w.-]+) *= *`)
	// flag has its value as the next word.
	flag = regexp.MustCompile(`(?:^|\s)(--[\w.-]+) +`)
	// setting is a line of a configuration file.
	setting = regexp.MustCompile(`(?m)^[ \t#-]*(?:export )?([\w.-]+)[ \t]*(?:=|:[ \t])[ \t]*`)

	openingQuote = regexp.MustCompile(`^(\\*"|')`)
	// opensStructure is the start of a map, a list or a YAML block, whose parts are judged one by one.
	opensStructure = regexp.MustCompile(`^([{\[]|[|>][-+]?(\s|$))`)
)

// longestPlain is more than a name or a path takes. Taking a longer value for a secret keeps the search linear.
const longestPlain = 512

func assignments(text string) []span {
	if !strings.ContainsAny(text, "=:") {
		return nil
	}
	return slices.Concat(valuesAfter(text, assignment, " \t\r\n\"'&;", isSecretField),
		valuesAfter(text, parameter, "\r\n\";", isSecretField),
		valuesAfter(text, variable, " \t\r\n,}", isNamedSecret))
}

// settings finds what only a script or a configuration file has, and a message would seem to have.
func settings(text string) []span {
	if !strings.ContainsAny(text, " =") {
		return nil
	}
	return slices.Concat(valuesAfter(text, flag, " \t\r\n;", isSecretFlag),
		valuesAfter(text, spacedParameter, "\r\n;", isSecretField),
		valuesAfter(text, setting, "\r\n", isSecretField))
}

func isSecretFlag(name, next string) bool {
	return strings.HasPrefix(name, "-") && !strings.ContainsAny(name, "= ") && !strings.HasPrefix(next, "--") &&
		isNamedSecret(name, next)
}

// valuesAfter finds the secret values that follow the names which a pattern captures.
// A value ends at its closing quote, or else at one of the characters of ends.
func valuesAfter(text string, names *regexp.Regexp, ends string, isSecret func(name, value string) bool) []span {
	var spans []span
	for _, m := range names.FindAllStringSubmatchIndex(text, -1) {
		name, start := text[m[2]:m[3]], m[1]
		if len(spans) > 0 && start < spans[len(spans)-1].end || !isSecret(name, "?") {
			continue // So no text is searched for its end twice.
		}
		quote := openingQuote.FindString(text[start:])
		start += len(quote)
		rest := text[start:]
		if strings.HasPrefix(rest, Mask) || quote == "" && opensStructure.MatchString(rest) {
			continue
		}
		value := rest[:lengthOf(rest, quote, ends)]
		if len(value) > longestPlain || isSecret(name, strings.TrimRight(value, ",)]}")) {
			spans = append(spans, span{start, start + len(value)})
		}
	}
	return spans
}

func lengthOf(rest, quote, ends string) int {
	for i := range len(rest) {
		switch escaped := i > 0 && rest[i-1] == '\\'; {
		case quote != "":
			if rest[i] == '\n' || strings.HasPrefix(rest[i:], quote) && !escaped {
				return i
			}
		case strings.IndexByte(ends, rest[i]) >= 0:
			return len(strings.TrimRight(rest[:i], `\`)) // That belongs to the quote around the whole text.
		}
	}
	return len(rest)
}
