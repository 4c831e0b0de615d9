// Package secret says what is secret, for the manifest store, the logs, status and all output.
//
// A value is secret by its place, such as a Secret's data; by its name, such as DB_PASSWORD_PROD; or by its form, such
// as the login in a URL. InVariable judges one variable; In, Values and Replace judge an object; and Redact cleans a
// message.
package secret

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Mask is shown in place of a secret.
const Mask = "***"

// InVariable reports whether an environment variable's value is a secret, or holds one.
func InVariable(name, value string) bool {
	return In(map[string]any{"name": name, "value": value})
}

var (
	// secretWord matches one word of a name. Words may be run together, as in PGPASSWORD.
	secretWord = regexp.MustCompile(`passw(or)?d|passphrase|passcode|secret|token|credential|apikey|` +
		`(pass|pwd|keys?|creds)$|^(pw|pat|psk|jwt|bearer|salt|rootpw|bindpw|masterauth)$`)
	// lookalike matches the words that secretWord matches by accident.
	lookalike = regexp.MustCompile(`^(by|com|sur)pass$|^(mon|don|tur|hot|val|pub)keys?$|` +
		`^(secretar|tokeniz|tokenreview)`)
	// lastSecretWords count only at the end of a name: BASIC_AUTH is a login, and AUTH_MODE is not.
	lastSecretWords = []string{"auth", "authorization", "cookie"}
	// plainKeys are the words that make the "key" after them an index, or a public one.
	plainKeys = []string{
		"annotation", "cache", "config", "configmap", "foreign", "label", "map", "partition", "pub", "public",
		"routing", "selector", "sort", "taint", "toleration", "topology",
	}
	// namedSecrets are the words that make the "secret" after them the name of a Secret.
	namedSecrets = []string{"ca", "cert", "certificate", "existing", "from", "pull", "tls"}
	// counting are the words that make a number of "tokens" or "keys" an amount.
	counting = []string{"max", "maximum", "min", "minimum", "num", "per", "total"}
	// groups are the last words of a name whose map holds secrets under any names.
	groups = []string{"credential", "credentials", "creds", "password", "passwords", "tokens"}

	objectNames = regexp.MustCompile(`^[a-z0-9][-a-z0-9./,]*$`)
	identifier  = regexp.MustCompile(`^[\w][-\w./,]*$`)
	quantity    = regexp.MustCompile(`^(\d+(\.\d+)?[a-z]{0,2})+$`)
	location    = regexp.MustCompile(`^[-\w.:]*[/.][-\w./:]*$`)
	// harmless matches what is no secret under any name: base64's padding, a switch, a placeholder, a variable, or a
	// file's path.
	harmless = regexp.MustCompile(`^(=*|(?i:true|false|null|none|enabled|disabled)|\.\.\.|…|<\w+>|` +
		`\$[({]\w+[)}]?|\$[A-Z_]+|(\.|/[a-z0-9._-]+)(/[a-z0-9._-]+)+/?)$`)
)

// properties are last words that make a name tell of a secret and not hold it, with the form that its value then has.
var properties = map[string]*regexp.Regexp{
	"name": objectNames, "names": objectNames, "namespace": objectNames, "namespaces": objectNames, "ref": objectNames,

	"algorithm": identifier, "audience": identifier, "audiences": identifier, "backend": identifier,
	"encoding": identifier, "format": identifier, "kind": identifier, "method": identifier, "mode": identifier,
	"policy": identifier, "provider": identifier, "type": identifier,

	"count": quantity, "days": quantity, "duration": quantity, "expiration": quantity, "expiry": quantity,
	"interval": quantity, "length": quantity, "lifetime": quantity, "limit": quantity, "period": quantity,
	"port": quantity, "seconds": quantity, "size": quantity, "timeout": quantity, "ttl": quantity,

	"dir": location, "directory": location, "endpoint": location, "file": location, "filename": location,
	"path": location, "uri": location, "url": location,
}

// isNamedSecret reports whether the name of a variable, a flag or a field makes its whole value a secret.
func isNamedSecret(name, value string) bool {
	// The domain of an annotation or a label says whose it is, and not what.
	words := wordsOf(name[strings.LastIndexByte(name, '/')+1:])
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	announced := slices.Contains(lastSecretWords, last)
	for i, word := range words {
		if !secretWord.MatchString(word) || lookalike.MatchString(word) {
			continue
		}
		if (word == "tokens" || word == "keys") && quantity.MatchString(value) &&
			slices.ContainsFunc(words, func(other string) bool { return slices.Contains(counting, other) }) {
			continue
		}
		var before string
		if i > 0 {
			before = words[i-1]
		}
		switch strings.TrimSuffix(word, "s") {
		case "key":
			announced = announced || !slices.Contains(plainKeys, before)
		case "secret":
			announced = announced || !slices.Contains(namedSecrets, before) || !objectNames.MatchString(value)
		default:
			announced = true
		}
	}
	if !announced || value == Mask || harmless.MatchString(value) {
		return false
	}
	// RELATED_IMAGE_TOKEN_REFRESHER names an image after its program.
	if (last == "image" || strings.HasPrefix(name, "RELATED_IMAGE_")) && strings.ContainsAny(value, "/:") {
		return false
	}
	form := properties[last]
	return form == nil || !form.MatchString(value)
}

// isSecretField is isNamedSecret for a field. Kubernetes calls a label's name, or an entry's, "key".
func isSecretField(name, value string) bool {
	return name != "key" && name != "keys" && isNamedSecret(name, value)
}

// isGroup reports whether a field's name makes secrets of the values in its map.
func isGroup(name string) bool {
	words := wordsOf(name)
	return name == "secrets" || len(words) > 0 && slices.Contains(groups, words[len(words)-1])
}

// wordsOf splits SNAKE_CASE, kebab-case and camelCase into lower-case words.
func wordsOf(name string) []string {
	var words []string
	for _, part := range strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		isUpper := func(i int) bool { return i < len(part) && 'A' <= part[i] && part[i] <= 'Z' }
		start := 0
		for i := 1; i < len(part); i++ {
			if isUpper(i) && (!isUpper(i-1) || i+2 < len(part) && !isUpper(i+1)) {
				words, start = append(words, strings.ToLower(part[start:i])), i
			}
		}
		words = append(words, strings.ToLower(part[start:]))
	}
	return words
}
