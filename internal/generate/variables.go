package generate

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

type variableType int

const (
	stringType variableType = iota
	numberType
	stringListType
	anyType
)

// A variable is a Terraform input variable. It has no default, so Terraform asks for its value.
type variable struct {
	name, description string
	valueType         variableType
	isSensitive       bool
	// isShared is true if declarations with the same description refer to one value.
	isShared bool
}

// A variableSet has the declared variables, in order.
type variableSet struct {
	list  []variable
	taken nameSet
	// namesByPlaceholder has the name of the variable that each placeholder stands for.
	namesByPlaceholder map[string]string
}

// declare adds v under a valid and unique form of its name, and returns the placeholder that stands for its value.
func (s *variableSet) declare(v variable) string {
	v.description = toPrintable(v.description)
	index := slices.IndexFunc(s.list, func(other variable) bool { return v.isShared && other.description == v.description })
	if index < 0 {
		if s.taken == nil {
			s.taken, s.namesByPlaceholder = nameSet{}, map[string]string{}
			for name := range strings.FieldsSeq("source version providers count for_each lifecycle depends_on locals") {
				s.taken[name] = true // Terraform reserves these names.
			}
		}
		v.name = s.taken.reserve(toIdentifier(v.name), "_")
		index, s.list = len(s.list), append(s.list, v)
	}
	placeholder := document.NewPlaceholder("var." + s.list[index].name)
	s.namesByPlaceholder[placeholder] = s.list[index].name
	return placeholder
}

// A nameSet has the names that are in use.
type nameSet map[string]bool

// reserve returns name, with separator and a number appended if that is necessary to make it unique.
func (s nameSet) reserve(name, separator string) string {
	unique := name
	for number := 2; s[unique]; number++ {
		unique = name + separator + strconv.Itoa(number)
	}
	s[unique] = true
	return unique
}

var (
	separatorPattern    = regexp.MustCompile(`[^a-z0-9]+`)
	wordBoundaryPattern = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

// toIdentifier converts text to a Terraform name in snake case.
func toIdentifier(text string) string {
	text = strings.ToLower(wordBoundaryPattern.ReplaceAllString(toPrintable(text), "${1}_$2"))
	text = strings.Trim(separatorPattern.ReplaceAllString(text, "_"), "_")
	if text == "" || text[0] <= '9' {
		return "_" + text
	}
	return text
}

// maxNameLength leaves room for a numeric suffix within the limit of every resource's name.
const maxNameLength = 45

// toResourceName converts text to a value of a resource's name attribute.
func toResourceName(text string) string {
	text = separatorPattern.ReplaceAllString(strings.ToLower(text), "-")
	if text = strings.Trim(text[:min(len(text), maxNameLength)], "-"); text == "" {
		return "unnamed"
	}
	return text
}
