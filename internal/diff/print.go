package diff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// Detail is how much of a report is printed. Permissions and images are never cut.
type Detail int

// The levels of detail.
const (
	// Summary leaves out the fields.
	Summary Detail = iota
	// Brief shows the first few fields of each object, and the start of long values.
	Brief
	// Full shows everything.
	Full
)

const (
	briefFields    = 25
	briefCRDFields = 8
	briefRisks     = 5
	briefLines     = 10
	briefValue     = 120
)

var marks = map[Action]struct {
	sign  string
	style terminal.Style
}{
	Added: {"+", terminal.Green}, Changed: {"~", terminal.Yellow}, Replaced: {"±", terminal.Red},
	Removed: {"-", terminal.Red}, Kept: {"=", terminal.Yellow},
}

type printer struct {
	*terminal.Screen
	detail Detail
}

// Print writes the summary, then the fields.
func (r Report) Print(screen *terminal.Screen, detail Detail) {
	p := printer{screen, detail}
	p.objects(r)
	p.images(r.Images)
	p.permissions("Permissions gained", Added, r.PermissionsGained)
	p.permissions("Permissions lost", Removed, r.PermissionsLost)
	p.risks(r.CRDRisks)
	if detail == Summary {
		return
	}
	for _, object := range r.Objects {
		if len(object.Fields)+object.Descriptions > 0 {
			p.fields(object)
		}
	}
}

// PrintFields writes all of some fields under a title, unless there are none.
func PrintFields(screen *terminal.Screen, title string, fields []FieldChange, detail Detail) {
	p := printer{screen, detail}
	if len(fields) > 0 {
		p.Heading(title)
	}
	for _, field := range fields {
		p.field(field)
	}
}

func (p printer) entry(action Action, indent, text string) {
	p.Printf(marks[action].style, "%s%s %s", indent, marks[action].sign, text)
}

// limit returns how many of count things to show, and a function that owns up to the rest.
func (p printer) limit(count, brief int, indent string) (int, func()) {
	if p.detail == Full || count <= brief+1 {
		return count, func() {}
	}
	return brief, func() { p.Printf(terminal.Faint, "%s… and %d more (--full shows them)", indent, count-brief) }
}

func (p printer) objects(r Report) {
	counts := map[Action]int{}
	for _, object := range r.Objects {
		counts[object.Action]++
	}
	heading := "Objects:"
	for _, action := range []Action{Added, Changed, Replaced, Removed, Kept} {
		if counts[action] > 0 || action != Replaced && action != Kept {
			heading += fmt.Sprintf(" %d %s,", counts[action], action)
		}
	}
	p.Heading(fmt.Sprintf("%s %d unchanged", heading, r.Unchanged))
	for _, object := range r.Objects {
		line := object.Identity().String()
		switch {
		case object.RenamedFrom != "":
			line += " (renamed)"
		case object.Action == Replaced, object.Action == Kept:
			line += " (" + string(object.Action) + ")"
		case object.Hidden:
			line += " (not shown)"
		}
		if len(object.Generated) > 0 {
			line += " (generated at each render: " + p.cut(strings.Join(object.Generated, ", "), briefValue) + ")"
		}
		p.entry(object.Action, "  ", line)
	}
}

func (p printer) images(images []ImageChange) {
	if len(images) > 0 {
		p.Heading("Images")
	}
	for _, image := range images {
		switch {
		case image.From == "":
			p.entry(Added, "  ", image.Where+": "+image.To)
		case image.To == "":
			p.entry(Removed, "  ", image.Where+": "+image.From)
		case len(image.From)+len(image.To) > briefValue:
			p.entry(Changed, "  ", image.Where+":")
			p.entry(Removed, "      ", image.From)
			p.entry(Added, "      ", image.To)
		default:
			p.entry(Changed, "  ", image.Where+": "+image.From+" → "+image.To)
		}
	}
}

func (p printer) permissions(title string, action Action, permissions []rbac.Grant) {
	for i, permission := range permissions {
		if i == 0 {
			p.Heading(title)
		}
		if i == 0 || permission.Subject != permissions[i-1].Subject || permission.Namespace != permissions[i-1].Namespace {
			p.Printf(terminal.Plain, "  %s%s", permission.Subject, rbac.Where(permission.Namespace))
		}
		if permission.Rule != nil {
			p.entry(action, "    ", rbac.Describe(*permission.Rule))
		} else {
			p.entry(action, "    ", "all that "+permission.Role+" allows")
		}
	}
}

func (p printer) risks(risks []CRDRisk) {
	if len(risks) > 0 {
		p.Heading("CRD risks")
	}
	for len(risks) > 0 {
		count := slices.IndexFunc(risks, func(r CRDRisk) bool { return r.CRD != risks[0].CRD })
		if count < 0 {
			count = len(risks)
		}
		p.Printf(terminal.Plain, "  %s", risks[0].CRD)
		shown, rest := p.limit(count, briefRisks, "    ")
		for _, risk := range risks[:shown] {
			p.Printf(terminal.Yellow, "    ! %s", p.cut(risk.Risk, 2*briefValue))
		}
		rest()
		risks = risks[count:]
	}
}

// schemaNoise is what a path into a CRD's schema has over the path of the field that it describes.
var schemaNoise = strings.NewReplacer(".schema.openAPIV3Schema.properties.", " ", ".items.properties.", "[*].",
	".items.", "[*].", ".properties.", ".")

func (p printer) fields(object ObjectChange) {
	p.Heading(object.Identity().String())
	if object.RenamedFrom != "" {
		p.Printf(terminal.Faint, "  was %s", object.RenamedFrom)
	}
	brief := briefFields
	if object.Kind == crdKind {
		brief = briefCRDFields
	}
	shown, rest := p.limit(len(object.Fields), brief, "  ")
	for _, field := range object.Fields[:shown] {
		if object.Kind == crdKind && p.detail != Full {
			field.Path = schemaNoise.Replace(field.Path)
			value := field.To
			if field.Action == Removed {
				value = field.From
			}
			if schema, ok := value.(map[string]any); ok && field.Action != Changed {
				p.entry(field.Action, "  ", strings.TrimSuffix(field.Path+": "+text(schema["type"]), ": "))
				continue
			}
		}
		p.field(field)
	}
	rest()
	if object.Descriptions > 0 {
		p.Printf(terminal.Faint, "  descriptions changed: %d", object.Descriptions)
	}
}

func (p printer) field(field FieldChange) {
	from, to := show(field.From), show(field.To)
	var note string
	if hiddenPartChanges(field.From, field.To) {
		note = " (the hidden part changes)"
	}
	switch {
	case field.Generated && p.detail != Full:
		p.entry(field.Action, "  ", field.Path+": (generated anew at each render)")
		return
	case field.Generated:
		field.Path += " (generated anew at each render)"
	}
	switch {
	case field.Path == "rules" && field.Action != Changed:
		p.entry(field.Action, "  ", "rules: "+from+to)
	case field.Action != Changed:
		p.entry(field.Action, "  ", field.Path+": "+p.cut(from+to, briefValue))
	case from == to && note != "":
		p.entry(Changed, "  ", field.Path+": "+p.cut(to, briefValue)+note)
	case strings.Contains(from, "\n") || strings.Contains(to, "\n"):
		p.entry(Changed, "  ", field.Path+":"+note)
		p.lines(from, to)
	default:
		from, to = p.skipCommonStart(from, to)
		p.entry(Changed, "  ", field.Path+": "+p.cut(from, briefValue)+" → "+p.cut(to, briefValue)+note)
	}
}

// skipCommonStart keeps the difference between two long values in view.
func (p printer) skipCommonStart(from, to string) (string, string) {
	const context = 30
	a, b := []rune(from), []rune(to)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if p.detail == Full || same < briefValue-context {
		return from, to
	}
	return "…" + string(a[same-context:]), "…" + string(b[same-context:])
}

func (p printer) lines(from, to string) {
	type line struct {
		action Action
		text   string
	}
	var lines []line
	before, after := strings.Split(from, "\n"), strings.Split(to, "\n")
	for _, op := range difflib.NewMatcher(before, after).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		for _, text := range before[op.I1:op.I2] {
			lines = append(lines, line{Removed, text})
		}
		for _, text := range after[op.J1:op.J2] {
			lines = append(lines, line{Added, text})
		}
	}
	shown, rest := p.limit(len(lines), briefLines, "      ")
	for _, line := range lines[:shown] {
		p.entry(line.action, "      ", p.cut(line.text, briefValue))
	}
	rest()
}

func (p printer) cut(text string, length int) string {
	if p.detail == Full {
		return text
	}
	return terminal.Truncate(text, length)
}

func show(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case maskedValue:
		return value.Masked
	case string:
		return cmp.Or(value, `""`)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(encoded)
}
