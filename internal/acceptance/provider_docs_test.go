package acceptance

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// readRepositoryFiles returns the contents, by path, of the files at or below roots in the repository.
func readRepositoryFiles(t *testing.T, roots ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, root := range roots {
		fixture.NoError(t, fs.WalkDir(os.DirFS(getRepositoryPath(t)), root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[name] = readTextFile(t, getRepositoryPath(t, name))
			}
			return err
		}))
	}
	return files
}

var (
	fencedHCL = regexp.MustCompile("(?ms)^```(?:terraform|hcl)\n(.*?)^```$")
	// These patterns match formatted HCL, in which only top-level blocks start and end in the first column.
	terraformBlock = regexp.MustCompile(`(?m)^(terraform|provider|resource|data|module|variable|locals|output|check|import|list) [{"]`)
	providersBlock = regexp.MustCompile(`(?ms)^(?:provider|resource|data) "([^"]+)"(?: "[^"]+")? \{(?:\}|\n.*?^\})\n`)
	variableBlock  = regexp.MustCompile(`(?m)^variable "(\w+)"`)
	fileCall       = regexp.MustCompile(`\bfile\("[^"]*"\)`)
)

// unknownValue replaces a block's external references. Each module under test declares the resource.
const unknownValue = "terraform_data.outside.output"

// removeOtherProviders removes from config the blocks of other providers, which the test cannot install, and returns
// their types. It replaces references to them, and file() calls, with unknownValue.
func removeOtherProviders(config string) (filtered string, removedTypes []string) {
	filtered = providersBlock.ReplaceAllStringFunc(config, func(block string) string {
		blockType := providersBlock.FindStringSubmatch(block)[1]
		if strings.HasPrefix(blockType, "ingress") || blockType == "consul_join" {
			return block
		}
		removedTypes = append(removedTypes, blockType)
		return ""
	})
	for _, blockType := range removedTypes {
		filtered = regexp.MustCompile(`\b`+blockType+`(\.\w+)+`).ReplaceAllString(filtered, unknownValue)
	}
	return fileCall.ReplaceAllString(filtered, unknownValue), removedTypes
}

// Each code block becomes a module of one configuration, so that three Terraform runs validate all of them.
func TestAccDocs_ConfigurationsFormattedAndValid(t *testing.T) {
	t.Parallel()
	// The example tests validate these with their sibling files, and the list resource tests run the queries.
	examples := map[string]bool{}
	for name, text := range readRepositoryFiles(t, "examples") {
		if strings.HasSuffix(name, ".tf") || strings.HasSuffix(name, ".tfquery.hcl") {
			examples[strings.TrimSpace(text)] = true
		}
	}
	pages := readRepositoryFiles(t, "README.md", "docs")
	// Only the provider detects this invalid name, so the error proves that the provider validated the modules.
	const invalidPage = "faulty"
	pages[invalidPage] = "```terraform\nresource \"ingress_pool\" \"main\" {\n  name = \"Not a name\"\n}\n```\n"

	w := fixture.NewWorkspace(t)
	w.CLI = fixture.RequireProgram(t, program.TerraformWithQuery) // Older versions lack write-only attributes.
	const externalResource = "resource \"terraform_data\" \"outside\" {}\n"
	root := externalResource
	nonWordPattern := regexp.MustCompile(`\W`)
	var modules strings.Builder
	for page, text := range pages {
		for _, match := range fencedHCL.FindAllStringSubmatchIndex(text, -1) {
			block := text[match[2]:match[3]]
			name := fmt.Sprintf("%s_line_%d", nonWordPattern.ReplaceAllString(page, "_"), 1+strings.Count(text[:match[0]], "\n"))
			fixture.NoError(t, w.WriteFile("as-written/"+name+".tf", block))
			if examples[strings.TrimSpace(block)] || !terraformBlock.MatchString(block) {
				continue
			}
			filtered, removedTypes := removeOtherProviders(block)
			if removedTypes != nil {
				t.Logf("%s: only parsed %s", name, strings.Join(removedTypes, ", "))
			}
			if !strings.Contains(filtered, "required_providers") {
				filtered += tf.RequiredProviders
			}
			fixture.NoError(t, w.WriteFile(name+"/main.tf", filtered+externalResource))
			fmt.Fprintf(&modules, "module %q {\nsource = \"./%[1]s\"\n", name)
			for _, variable := range variableBlock.FindAllStringSubmatch(filtered, -1) {
				fmt.Fprintf(&modules, "%s = %s\n", variable[1], unknownValue)
			}
			modules.WriteString("}\n")
		}
	}
	root += modules.String()
	if !strings.Contains(root, "README_md") {
		t.Fatalf("expected a configuration from the README, got only:\n%s", root)
	}

	w.Run("fmt", "-check", "-diff", "as-written")
	w.Write(root).Run("get")
	result := w.TryRun("validate", "-json")
	foundExpectedError := false
	for _, d := range slices.Concat(result.Errors, result.Warnings) {
		switch {
		case d.Range == nil:
			t.Error(d)
		case strings.HasPrefix(d.Range.Filename, invalidPage) && d.Summary == "Invalid name":
			foundExpectedError = true
		default:
			t.Errorf("%s: %s", path.Dir(d.Range.Filename), d)
		}
	}
	if !foundExpectedError {
		t.Errorf("the provider did not reject the invalid configuration:\n%s", result)
	}
}

func TestAccDocs_LinksResolve(t *testing.T) {
	t.Parallel()
	var (
		link             = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`) // Excludes URLs, which contain a colon.
		heading          = regexp.MustCompile(`(?m)^#+ (.+)$`)
		nonAnchorPattern = regexp.MustCompile(`[^\w -]`)
	)
	hasAnchor := func(text, anchor string) bool {
		return strings.Contains(text, `<a id="`+anchor+`">`) ||
			slices.ContainsFunc(heading.FindAllStringSubmatch(text, -1), func(h []string) bool {
				return strings.ReplaceAll(nonAnchorPattern.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			})
	}
	pages := readRepositoryFiles(t, "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "contributing", "docs")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := os.Stat(getRepositoryPath(t, target)); err != nil || anchor != "" && !hasAnchor(pages[target], anchor) {
				t.Errorf("%s links to %s#%s, which does not exist", page, target, anchor)
			}
		}
	}
}
