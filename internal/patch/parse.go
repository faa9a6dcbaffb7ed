package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on the size in bytes and the nesting depth of a patch, which is copied into every group of a job.
const (
	MaxSize  = 16 << 10
	MaxDepth = 20
)

var errTooLarge = fmt.Errorf("it is larger than the limit of %d kB", MaxSize>>10)

// FromJSON parses text as a JSON object.
func FromJSON(text string) (Patch, error) {
	if len(text) > MaxSize {
		return "", errTooLarge
	}
	var value any
	err := json.Unmarshal([]byte(text), &value)
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		return "", fmt.Errorf("it has a JSON syntax error at byte %d; write it with jsonencode", syntaxErr.Offset)
	}
	if err != nil {
		return "", errNumberOutOfRange
	}
	return encodePatch(value)
}

var (
	errNumberOutOfRange = errors.New("it has a number that is out of range")
	yamlLinePattern     = regexp.MustCompile(`line \d+`)
)

// FromYAML parses text as a single YAML mapping or a JSON object. Text that contains only comments yields the empty
// patch.
func FromYAML(text string) (Patch, error) {
	if len(text) > MaxSize || json.Valid([]byte(text)) { // YAML does not support all JSON escape sequences.
		return FromJSON(text)
	}
	var value, secondDocument any
	decoder := yaml.NewDecoder(strings.NewReader(text))
	switch err := decoder.Decode(&value); {
	case errors.Is(err, io.EOF), err == nil && value == nil && errors.Is(decoder.Decode(&secondDocument), io.EOF):
		return "", nil
	case err != nil && yamlLinePattern.MatchString(err.Error()):
		return "", fmt.Errorf("it is not valid YAML, or repeats a key, near %s", yamlLinePattern.FindString(err.Error()))
	case err != nil:
		return "", errors.New("it is not valid YAML")
	}
	if err := decoder.Decode(&secondDocument); !errors.Is(err, io.EOF) && (err != nil || secondDocument != nil) {
		return "", errors.New("it contains more than one YAML document")
	}
	return encodePatch(value)
}

func encodePatch(value any) (Patch, error) {
	remainingBytes := MaxSize
	if err := validateValue(value, 0, &remainingBytes); err != nil {
		return "", err
	}
	o, ok := value.(Object)
	switch {
	case !ok:
		return "", errors.New("it must be an object of keys and values")
	case len(o) == 0:
		return "", nil
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return "", errNumberOutOfRange
	}
	return Patch(encoded), nil
}

// validateValue validates value recursively and subtracts its size from remainingBytes. The input length is not a
// sufficient limit, because YAML aliases can expand a short text to a large value.
func validateValue(value any, depth int, remainingBytes *int) error {
	text, _ := value.(string)
	if *remainingBytes -= 1 + len(text); *remainingBytes < 0 {
		return errTooLarge
	}
	if depth > MaxDepth {
		return fmt.Errorf("it is nested deeper than the limit of %d levels", MaxDepth)
	}
	switch value := value.(type) {
	case map[any]any:
		return errors.New("it has a key that is not a string; put that key in quotes")
	case []any:
		for _, item := range value {
			if item == nil {
				return errors.New("it has a list that contains null")
			}
			if err := validateValue(item, depth+1, remainingBytes); err != nil {
				return err
			}
		}
	case Object:
		seen := map[string]bool{}
		for key, item := range value {
			if seen[strings.ToLower(key)] {
				return errors.New("it has two keys that differ only in letter case")
			}
			seen[strings.ToLower(key)] = true
			*remainingBytes -= len(key)
			if err := validateValue(item, depth+1, remainingBytes); err != nil {
				return err
			}
		}
	}
	return nil
}
