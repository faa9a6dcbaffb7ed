// Package patch merges user settings over the provider's defaults: objects are merged, lists are replaced, and null
// deletes a key. Keys are case-insensitive, as in Traefik. Errors never quote a patch, because it may contain a
// password.
package patch

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
)

// An Object is a decoded JSON object. Integral numbers are int64.
type Object = map[string]any

// A Patch is a JSON object in canonical form, so equivalent patches compare equal. The empty string is a no-op patch.
type Patch string

// Object decodes p into a new [Object]. It returns nil for the empty patch.
func (p Patch) Object() Object {
	var o Object
	if json.Unmarshal([]byte(p), &o) != nil {
		return nil // Only the empty patch is invalid JSON.
	}
	return MapValues(o, func(value any) any {
		if n, ok := value.(float64); ok && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
			return int64(n)
		}
		return value
	})
}

// Merge returns the result of merging overrides into base. It modifies neither argument.
func Merge(base, overrides Object) Object {
	merged := Object{}
	maps.Copy(merged, base)
	for key, value := range overrides {
		key, _ = FindKey(base, key)
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case Object:
			nested, _ := merged[key].(Object)
			merged[key] = Merge(nested, value)
		default:
			merged[key] = value
		}
	}
	return merged
}

// FindKey returns the key of o that equals key case-insensitively. If there is none, it returns key and false.
func FindKey(o Object, key string) (storedKey string, found bool) {
	for candidate := range o {
		if strings.EqualFold(candidate, key) {
			return candidate, true
		}
	}
	return key, false
}

// AffectsPath reports whether p sets or deletes path, one of its ancestors or one of its descendants.
func (p Patch) AffectsPath(path ...string) bool {
	o := p.Object()
	for _, key := range path {
		key, found := FindKey(o, key)
		nested, isObject := o[key].(Object)
		if !found || !isObject {
			return found
		}
		o = nested
	}
	return true
}

// Keys returns the sorted top-level keys of p.
func (p Patch) Keys() []string { return slices.Sorted(maps.Keys(p.Object())) }

// MapValues returns a deep copy of o with transform applied to every scalar.
func MapValues(o Object, transform func(any) any) Object {
	mapped := make(Object, len(o))
	for key, value := range o {
		mapped[key] = mapValue(value, transform)
	}
	return mapped
}

func mapValue(value any, transform func(any) any) any {
	switch value := value.(type) {
	case Object:
		return MapValues(value, transform)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapValue(item, transform)
		}
		return list
	}
	return transform(value)
}
