package generate

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// An importer copies a parsed document to a tree of nodes, in the shape that a YAML file would have.
type importer struct {
	*report
	source   editor.Source
	isStatic bool
}

// importValue returns nil for a value that Traefik ignores. isInBranch is true if an ancestor was reported as conditional.
func (im importer) importValue(source *document.Node, path string, isInBranch bool) *node {
	if source.IsNull() {
		im.warn(path, "it has no value, so Traefik ignores it")
		return nil
	}
	if source.IsConditional() && !isInBranch {
		isInBranch = true
		im.addFinding(accessControlPattern.MatchString(path), path,
			"a template loop or condition defines it. The output has it once, as if the condition were true")
	}
	n := &node{path: path}
	isFeature := im.isStatic && featurePattern.MatchString(path)
	switch {
	case isFeature && strings.EqualFold(source.Text(), "false"):
		return nil
	case isFeature && strings.EqualFold(source.Text(), "true"), source.Kind == document.Table:
		im.importEntries(n, source, isInBranch)
	case source.Kind == document.List:
		n.kind = listKind
		for index, item := range source.Children {
			if child := im.importValue(item, path+"["+strconv.Itoa(index)+"]", isInBranch); child != nil {
				n.children = append(n.children, child)
			}
		}
	case isListPath(path, im.source.IsFile) && !strings.Contains(source.Text(), "\n"):
		n.kind = listKind
		for index, text := range source.Texts() {
			n.children = append(n.children, &node{kind: stringKind, text: text, path: path + "[" + strconv.Itoa(index) + "]"})
		}
	default:
		n.kind, n.text = im.importScalar(source)
	}
	return n
}

// isListPath reports whether a scalar at path is a list. The flags have further lists, which a repeated flag extends.
func isListPath(path string, isFile bool) bool {
	return listPattern.MatchString(path) || !isFile && flagListPattern.MatchString(path)
}

var flagListPattern = regexp.MustCompile(`(?i)\.(resolvers|namespaces|captured(Request|Response)Headers|safeQueryParams)$`)

func (im importer) importScalar(source *document.Node) (nodeKind, string) {
	text := source.Text()
	if !document.IsKnown(text) || im.source.IsFile && !source.IsLiteral() {
		return stringKind, text
	}
	literal := ""
	if integer, err := strconv.ParseInt(text, 0, 64); err == nil {
		literal = strconv.FormatInt(integer, 10)
	} else if number, err := strconv.ParseFloat(text, 64); err == nil && im.source.IsFile && !math.IsInf(number, 0) && !math.IsNaN(number) {
		literal = strconv.FormatFloat(number, 'f', -1, 64)
	} else if containsFold([]string{"true", "false"}, text) {
		literal = strings.ToLower(text)
	}
	// A flag has no type, so it stays a string unless the literal has the same text.
	if literal == "" || !im.source.IsFile && literal != text {
		return stringKind, text
	}
	return literalKind, literal
}

// indexedKeyPattern matches the key of a list item in a flag, as in "domains[0]".
var indexedKeyPattern = regexp.MustCompile(`^(.+)\[(\d+)\]$`)

func (im importer) importEntries(table *node, source *document.Node, isInBranch bool) {
	hasNames := namedTablePattern.MatchString(table.path)
	for _, entry := range source.Children {
		key, index := entry.Key, ""
		if match := indexedKeyPattern.FindStringSubmatch(key); match != nil && !im.source.IsFile {
			key, index = match[1], match[2]
		}
		if im.isStatic && !hasNames {
			key = cmp.Or(staticKeys[strings.ToLower(key)], key)
		}
		path := strings.TrimPrefix(table.path+"."+key, ".")
		if !document.IsKnown(key) {
			im.addFinding(accessControlPattern.MatchString(path), path, "a template computes its name, so it is omitted")
		} else if index != "" {
			item := im.importValue(entry, path+"."+index, isInBranch)
			im.mergeEntry(table, key, (&node{path: path}).set(index, item))
		} else if child := im.importValue(entry, path, isInBranch); child != nil {
			im.mergeEntry(table, key, child)
		}
	}
}

// mergeEntry adds child to table, and merges tables whose keys Traefik treats as equal. Of two definitions it keeps the first.
func (im importer) mergeEntry(table *node, key string, child *node) {
	hasNames := namedTablePattern.MatchString(table.path)
	index := slices.IndexFunc(table.children, func(n *node) bool { return n.key == key || !hasNames && strings.EqualFold(n.key, key) })
	if index < 0 {
		table.set(key, child)
		return
	}
	switch existing := table.children[index]; {
	case existing.isTable() && child.isTable() && (im.isStatic || !hasNames):
		for _, entry := range child.children {
			im.mergeEntry(existing, entry.key, entry)
		}
	case existing.kind == listKind && child.kind == listKind && strings.EqualFold(child.path, "tls.certificates"):
		existing.children = append(existing.children, child.children...)
	default:
		im.addFinding(accessControlPattern.MatchString(child.path), child.path,
			"it is defined again in %s. The output has the first definition", im.source.Name)
	}
}

// convertIndexedTables converts each table whose keys are list indexes, as flags and environment variables write them, to a list.
func convertIndexedTables(n *node) {
	hasOnlyIndexes := n.isTable() && len(n.children) > 0 && !namedTablePattern.MatchString(n.path)
	for _, child := range n.children {
		convertIndexedTables(child)
		hasOnlyIndexes = hasOnlyIndexes && strings.Trim(child.key, "0123456789") == ""
	}
	if hasOnlyIndexes {
		n.kind = listKind
		slices.SortFunc(n.children, func(a, b *node) int { return cmp.Or(len(a.key)-len(b.key), strings.Compare(a.key, b.key)) })
	}
}
