package plugin

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// encode returns the JSON of a value that has only text, numbers and valid JSON.
func encode(value any) json.RawMessage {
	text, err := json.Marshal(value)
	must(err)
	return json.RawMessage(text)
}

// encodeObject returns a JSON object with one field, whose name must need no escaping.
func encodeObject(name string, value json.RawMessage) json.RawMessage {
	return json.RawMessage(`{"` + name + `":` + string(value) + "}")
}

// decodeFields returns the fields of a JSON object. It returns an empty map for any other text.
func decodeFields(text json.RawMessage) map[string]json.RawMessage {
	fields := map[string]json.RawMessage{}
	if len(text) == 0 || json.Unmarshal(text, &fields) != nil || len(fields) == 0 {
		return map[string]json.RawMessage{}
	}
	return fields
}

// decodeString returns "" for a value that is absent or not a string.
func decodeString(value json.RawMessage) string {
	text := ""
	if json.Unmarshal(value, &text) != nil {
		return ""
	}
	return text
}

func decodeStrictly(text []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(target)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func must(err error) {
	if err != nil {
		panic("plugin: " + err.Error())
	}
}
