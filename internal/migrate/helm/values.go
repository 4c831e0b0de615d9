package helm

import "reflect"

// values are a chart's, as decoded JSON.
type values = map[string]any

// changedDefaults returns those of a release's defaults that its chart does not have. helm upgrade --reuse-values
// keeps an earlier chart's, and a chart may have been installed from a folder with an edited values.yaml.
func changedDefaults(released, shipped values) values {
	changed := values{}
	for key, value := range released {
		own, isMap := value.(values)
		theirs, bothAreMaps := shipped[key].(values)
		switch {
		case isMap && bothAreMaps:
			if below := changedDefaults(own, theirs); len(below) > 0 {
				changed[key] = below
			}
		case value != nil && !reflect.DeepEqual(value, shipped[key]):
			changed[key] = value
		}
	}
	return changed
}
