package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestFilesLoseTheirSecretsAndKeepTheRest(t *testing.T) {
	const template = "x: {{ .X }}\n{{- if .A }}\n"
	for _, test := range []struct{ file, kept string }{
		{"<db><user>me</user><password>ZZ</password></db>", "<user>me</user><password>***</password>"},
		{"<a:token id='1'>\n  a ZZ\n</a:token>", "</a:token>"},
		{"<password><![CDATA[<ZZ]]></password>", "</password>"},
		{`<property name="password" value="a ZZ"/>`, `name="password" value="***"/>`},
		{`<add value='ZZ' key='ApiToken'/>`, "ApiToken"},
		{`<entry key="db.password">ZZ</entry>`, "</entry>"},
		{"<name>db.password</name>\n<value>ZZ</value>", "db.password"},
		{"db.password:ZZ", "db.password:***"},
		{"db.user:me\r\ndb.password :a ZZ\r\n", "db.user:me"},
		{"[OUTPUT]\n  Name es\n  HTTP_Passwd ZZ\n", "Name es"},
		{"db.password=a\\\n  ZZ\\\r\n  ZZ\nport=1", "port=1"},
		{"db.password : \\\n  ZZ\nport=1", "port=1"},
		{"db.password a\\\n  ZZ\nport 1", "port 1"},
		{`proxy_set_header Authorization "Basic ZZ=";`, `"Basic ***";`},
		{`headers.set('Authorization', 'Basic ZZ')`, "headers.set"},
		{"requirepass ZZ", "requirepass ***"},
		{"port 1\nmasterauth \"a ZZ\" # old\n", "port 1"},
		{"machine x login u password ZZ", "login u password ***"},
		{"machine x\n  login u\n  password ZZ\n", "login u"},
		{"level: debug\ncredentials:\n  admin: ZZ", "level: debug"},
		{"dbPasswords:\n  eu: {example.com/ann: ZZ}\n  list: [{name: ann, value: ZZ}]", "name: ann"},
		{"token = \"\"\"\nZZ\n\"\"\"\nport = 1", "port = 1"},
		{"token = '''ZZ\nZZ", "token"},
		{template + "password: >-\n  ZZ\n\n  ZZ\nport: 1\n", "port: 1"},
		{template + "credentials:\n{{- if .B }}\n  admin: ZZ\nport: 1\n", "port: 1"},
		{template + "tokens:\r\n- ZZ\r\nport: 1", "port: 1"},
		{template + "kind: Secret\ndata:\n  a: ZZ\ntype: Opaque", "Opaque"},
		{"curl -u admin:ZZ http://x", "admin:*** http://x"},
		{"curl -s \\\n --user 'admin:a ZZ' http://x", "http://x"},
		{"https://example.com/c?sv=1&sig=ZZ%2B&se=2", "sig=***&se=2"},
		{"https://example.com/c?X-Amz-Signature=ZZ", "example.com"},
		{"Server=x;Password=a ZZ;Port=1", "Password=***;Port=1"},
		{"Server=x; Password = a ZZ", "Server=x"},
		{"Server=x;Pwd={a;ZZ};Port=1", "Port=1"},
		{`postgres://u:a"ZZ@h/x`, "postgres://u:***@h/x"},
		{`postgres://u:a", ZZ@h/x`, "postgres://u:***@h/x"},
		{"port = 1\nurl = postgres://u:a\"ZZ@h/x\n", "@h/x"},
		{"-----BEGIN PRIVATE KEY-----\nZZ\n-----END PRIVATE KEY-----", ""},
		{`unable to decode "f": Object 'Kind' is missing in '{"data":{"a":"ZZ"}}'`, "is missing in"},
		{"yaml: cannot decode !!str `a\nZZ` as a !!int", "as a !!int"},
		{"invalid Yaml document separator: {a: ZZ}", "separator"},
	} {
		shown := fmt.Sprint(Masked(map[string]any{"data": map[string]any{"file": test.file}}))
		if strings.Contains(shown, "ZZ") || !strings.Contains(shown, test.kept) {
			t.Errorf("%q: got %q; want it to keep %q", test.file, shown, test.kept)
		}
		inUTF16 := "\xff\xfe" + strings.Join(strings.Split(test.file, ""), "\x00") + "\x00"
		for _, file := range []string{test.file, inUTF16} {
			encoded := base64.StdEncoding.EncodeToString([]byte(file))
			shown = fmt.Sprint(Masked(map[string]any{"binaryData": map[string]any{"file": encoded}}))
			if strings.Contains(shown, encoded) {
				t.Errorf("%q is shown in binaryData", file)
			}
		}
	}
}

func TestProseAndPlainSettingsAreNoSecrets(t *testing.T) {
	for _, file := range []string{
		"The password is read from a Secret.\nToken expired\nSecret name\nPassword required\n",
		"Give the login and password of the machine. The default password is empty.",
		"password must have eight characters",
		"Write <password> in place of it, as in <b>this</b>.",
		"<secretName>db</secretName><key>zone</key>",
		`<property name="user" value="me"/><property name="password" value="${PASSWORD}"/>`,
		"location / {\n  proxy_pass http://app;\n  ssl_certificate_key /etc/tls/tls.key;\n}",
		"credentials:\n  secretRef: {name: db, key: password}\n  type: basic\n",
		"curl -u me:$PASSWORD http://x; date -u +%H:%M",
		"docker run -u 1000:1000 x",
		"external-secrets:8200", "secret://db",
		`{"url":"http://example.com:80","owner":"ann@example.com"}`,
		"MAX_TOKENS=4096", "maxOutputTokens: 4096", "TOKENS_PER_MINUTE=100k",
	} {
		encoded := base64.StdEncoding.EncodeToString([]byte(file))
		content := map[string]any{"data": map[string]any{"file": file}, "binaryData": map[string]any{"file": encoded}}
		if In(content) {
			t.Errorf("%q: got %q", file, Masked(content))
		}
	}
}

func TestOnlyWhatSaysWhatASecretIsMayBeShown(t *testing.T) {
	const secret = "target: {kind: Secret},"
	for _, test := range []struct{ object, kept string }{
		{"{kind: Secret, metadata: {name: db}, strnigDat: {a: ZZ}, b: ZZ}", `"name":"db"`},
		{"{kind: Secret, Data: {a: ZZ}}", "Secret"},
		{patch(secret, "{stringdata: {foo: ZZ}, type: Opaque}"), "Opaque"},
		{patch(secret, "{spec: {foo: [ZZ]}, metadata: {labels: {a: shown}}}"), "shown"},
		{patch(secret, "ZZ"), "Secret"},
		{patch(secret, "[{op: add, path: /dtaa/a, value: ZZ}]"), "/dtaa/a"},
		{patch(secret, "[{op: add, path: data, value: ZZ}]"), "add"},
		{patch(secret, "[{op: add, path: /data/a, vaule: ZZ}]"), "/data/a"},
		{patch("target: {kind: secret},", "foo: ZZ"), "foo"},
		{patch("", "{kind: Secret, foo: ZZ}"), "foo"},
		{patch("target: {name: s},", "{string_data: {a: ZZ}, spec: {a: shown}}"), "shown"},
		{"patches: [{" + secret + " patch: {foo: ZZ}}]", "foo"},
		{"args: [-u, 'me:ZZ', --user, '1000:1000']", "1000:1000"},
		{"{kind: Secret, name: db, namespace: ops, action: Added}", `"action":"Added","kind":"Secret","name":"db"`},
		{"env: [{name: TOKENS, value: ZZ}, {name: MAX_TOKENS, value: ZZ}, {name: MAX_TOKENS, value: '40'}]", "40"},
	} {
		shown, err := json.Marshal(Masked(parse(t, test.object)))
		if err != nil || strings.Contains(string(shown), "ZZ") || !strings.Contains(string(shown), test.kept) {
			t.Errorf("%s: got %s, %v; want it to keep %s", test.object, shown, err, test.kept)
		}
	}
}
