package editor

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// UpdateStaticPatch changes the patch of a Process created by [New] from previousPatch to s.Static. It rewrites each
// top-level section in which the two differ and preserves the others.
func UpdateStaticPatch(p Process, previousPatch patch.Patch, s Settings) (Process, error) {
	c, err := loadConfig(p)
	if err != nil {
		return Process{}, err
	}
	c.applyStaticPatch(previousPatch, s)
	return c.result()
}

func (c *config) applyStaticPatch(previousPatch patch.Patch, s Settings) {
	desired := s.buildSections()
	keys := slices.Concat(previousPatch.Keys(), s.Static.Keys())
	s.Static = previousPatch
	current := s.buildSections()
	for _, key := range keys {
		currentKey, _ := patch.FindKey(current, key)
		key, present := patch.FindKey(desired, key)
		if reflect.DeepEqual(current[currentKey], desired[key]) {
			continue
		}
		c.deleteNode(c.static, c.static.Root().Find(key))
		if current[currentKey] = desired[key]; present {
			c.setValue(c.static, []string{key}, convertToNode(desired[key]))
		}
	}
}

// buildSections returns the patchable sections of the static configuration, with s.Static merged in.
func (s Settings) buildSections() patch.Object {
	defaults := patch.Object{
		"global":  patch.Object{"checkNewVersion": false, "sendAnonymousUsage": false},
		"log":     patch.Object{"level": s.logLevel()},
		"metrics": patch.Object{"prometheus": patch.Object{"entryPoint": AdminEntryPoint}},
	}
	if s.AccessLog {
		defaults["accessLog"] = patch.Object{}
	}
	return patch.Merge(defaults, s.Static.Object())
}

func convertToNode(value any) *document.Node {
	switch value := value.(type) {
	case patch.Object:
		table := document.NewTable()
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key] != nil { // An object inside a list is not merged, so it may still contain nulls.
				table.WithEntry(key, convertToNode(value[key]))
			}
		}
		return table
	case []any:
		var items []*document.Node
		for _, item := range value {
			items = append(items, convertToNode(item))
		}
		return document.NewList(items...)
	case string:
		return document.NewString(value)
	}
	literal, _ := json.Marshal(value) //nolint:errchkjson // value is a number or boolean decoded from JSON.
	return document.NewLiteral(string(literal))
}
