package generate

import (
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

// visitEntries calls visit for each entry of every mapping below n. path has the keys down to that mapping.
func visitEntries(n *yaml.Node, path []string, visit func(mapping *yaml.Node, valueIndex int, path []string)) {
	for index, child := range n.Content {
		if n.Kind != yaml.MappingNode {
			visitEntries(child, path, visit)
		} else if index%2 == 1 {
			visit(n, index, path)
			visitEntries(child, append(slices.Clip(path), n.Content[index-1].Value), visit)
		}
	}
}

func parseYAML(t *testing.T, text string) *yaml.Node {
	t.Helper()
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return document.Content[0]
}

// convertWithFile converts the full input, with root in place of the template whose destination has this suffix.
func convertWithFile(t *testing.T, suffix string, root *yaml.Node) Result {
	t.Helper()
	text, err := yaml.Marshal(root)
	if err != nil {
		t.Fatal(err)
	}
	input := newFullInput(t, "\n")
	for _, template := range getTask(input.Job).Templates {
		if strings.HasSuffix(*template.DestPath, suffix) {
			template.DestPath, template.EmbeddedTmpl = new(strings.Replace(*template.DestPath, ".toml", ".yml", 1)), new(string(text))
		}
	}
	return convertAndCheck(t, input)
}

func TestConvert_NoStaticKeyIsDropped(t *testing.T) {
	root := parseYAML(t, readTestdata(t, "static.yml"))
	visitEntries(root, nil, func(mapping *yaml.Node, _ int, path []string) {
		original := mapping.Content
		mapping.Content = slices.Concat(original, parseYAML(t, "unknownKey: 1").Content)
		result := convertWithFile(t, "traefik.yml", root)
		mapping.Content = original
		if !strings.Contains(string(result.HCL)+formatFindings(result), "unknownKey") {
			t.Errorf("a key below %q is neither carried over nor listed", path)
		}
	})
}

func TestConvert_ValuesOfWrongType(t *testing.T) {
	var dynamic map[string]any
	text := strings.ReplaceAll(readTestdata(t, "dynamic.toml"), `"nomad/jobs/traefik"`, "`a`") // Its quotes are not valid TOML.
	if err := toml.Unmarshal([]byte(text), &dynamic); err != nil {
		t.Fatal(err)
	}
	var dynamicRoot yaml.Node
	if err := dynamicRoot.Encode(dynamic); err != nil {
		t.Fatal(err)
	}
	roots := map[string]*yaml.Node{"traefik.yml": parseYAML(t, readTestdata(t, "static.yml")), "routes.toml": &dynamicRoot}
	for suffix, root := range roots {
		visitEntries(root, nil, func(mapping *yaml.Node, valueIndex int, _ []string) {
			original := mapping.Content[valueIndex]
			for _, value := range []string{"null", "{}", "[]", "[a]", "{a: b}", "7", "'{{ key `a` }}'"} {
				mapping.Content[valueIndex] = parseYAML(t, value)
				convertWithFile(t, suffix, root)
			}
			mapping.Content[valueIndex] = original
		})
	}
}
