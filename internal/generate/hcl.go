package generate

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// A resource is a Terraform resource block.
type resource struct {
	resourceType, name string
	attributes         *node
}

// writeHCL returns a formatted file that starts with header as a comment.
func writeHCL(header string, variables *variableSet, resources []resource) []byte {
	file := hclwrite.NewEmptyFile()
	root := file.Body()
	root.AppendUnstructuredTokens(hclwrite.Tokens{newToken(hclsyntax.TokenComment, "# "+header+"\n")})
	w := expressionWriter{variables.namesByPlaceholder}
	for _, v := range variables.list {
		root.AppendNewline()
		body := root.AppendNewBlock("variable", []string{v.name}).Body()
		body.SetAttributeRaw("description", w.writeString(v.description))
		body.SetAttributeRaw("type", writeType(v.valueType))
		if v.isSensitive {
			body.SetAttributeValue("sensitive", cty.True)
		}
	}
	for _, r := range resources {
		root.AppendNewline()
		body := root.AppendNewBlock("resource", []string{r.resourceType, r.name}).Body()
		followsBlock := false
		for _, attribute := range r.attributes.children {
			tokens := w.writeValue(attribute)
			isMultiline := slices.ContainsFunc(tokens, func(t *hclwrite.Token) bool { return t.Type == hclsyntax.TokenNewline })
			if (isMultiline || followsBlock) && len(body.Attributes()) > 0 {
				body.AppendNewline()
			}
			followsBlock = isMultiline
			body.SetAttributeRaw(attribute.key, tokens)
		}
	}
	return hclwrite.Format(file.Bytes())
}

func writeType(t variableType) hclwrite.Tokens {
	switch t {
	case numberType:
		return hclwrite.TokensForIdentifier("number")
	case anyType:
		return hclwrite.TokensForIdentifier("any")
	case stringListType:
		return hclwrite.TokensForFunctionCall("list", writeType(stringType))
	default:
		return hclwrite.TokensForIdentifier("string")
	}
}

func newToken(tokenType hclsyntax.TokenType, text string) *hclwrite.Token {
	return &hclwrite.Token{Type: tokenType, Bytes: []byte(text)}
}

// An expressionWriter converts nodes to HCL expressions.
type expressionWriter struct{ namesByPlaceholder map[string]string }

func (w expressionWriter) writeValue(n *node) hclwrite.Tokens {
	switch n.kind {
	case stringKind:
		return w.writeString(n.text)
	case literalKind:
		return hclwrite.TokensForIdentifier(n.text)
	case referenceKind:
		return writeReference(n.text)
	case listKind:
		return w.writeList(n)
	case yamlKind:
		return hclwrite.TokensForFunctionCall("yamlencode", w.writeTable(n))
	default:
		return w.writeTable(n)
	}
}

// maxInlineListBytes is the size above which a list has one item on each line.
const maxInlineListBytes = 80

func (w expressionWriter) writeList(list *node) hclwrite.Tokens {
	var items []hclwrite.Tokens
	for _, child := range list.children {
		items = append(items, w.writeValue(child))
	}
	tokens := hclwrite.TokensForTuple(items)
	if text := string(tokens.Bytes()); len(items) < 2 || len(text) <= maxInlineListBytes && !strings.Contains(text, "\n") {
		return tokens
	}
	tokens = hclwrite.Tokens{newToken(hclsyntax.TokenOBrack, "["), newToken(hclsyntax.TokenNewline, "\n")}
	for _, item := range items {
		tokens = append(append(tokens, item...), newToken(hclsyntax.TokenComma, ","), newToken(hclsyntax.TokenNewline, "\n"))
	}
	return append(tokens, newToken(hclsyntax.TokenCBrack, "]"))
}

func (w expressionWriter) writeTable(table *node) hclwrite.Tokens {
	var attributes []hclwrite.ObjectAttrTokens
	for _, child := range table.children {
		name := w.writeString(child.key)
		isKeyword := slices.Contains([]string{"for", "null", "true", "false"}, child.key)
		if hclsyntax.ValidIdentifier(child.key) && isASCII(child.key) && !isKeyword {
			name = hclwrite.TokensForIdentifier(child.key)
		}
		attributes = append(attributes, hclwrite.ObjectAttrTokens{Name: name, Value: w.writeValue(child)})
	}
	return hclwrite.TokensForObject(attributes)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > '~' })
}

// writeString returns a reference if text is the placeholder of a variable, and otherwise a quoted template.
func (w expressionWriter) writeString(text string) hclwrite.Tokens {
	if name := w.namesByPlaceholder[text]; name != "" {
		return writeReference("var." + name)
	}
	tokens := hclwrite.Tokens{newToken(hclsyntax.TokenOQuote, `"`)}
	offset := 0
	for _, span := range document.FindPlaceholders(text) {
		if name := w.namesByPlaceholder[text[span[0]:span[1]]]; name != "" {
			tokens = append(tokens, writeLiteralText(text[offset:span[0]], true), newToken(hclsyntax.TokenTemplateInterp, "${"))
			tokens = append(append(tokens, writeReference("var."+name)...), newToken(hclsyntax.TokenTemplateSeqEnd, "}"))
			offset = span[1]
		}
	}
	return append(tokens, writeLiteralText(text[offset:], false), newToken(hclsyntax.TokenCQuote, `"`))
}

// markerEscaper escapes the markers that directly precede the escapes "$${" and "%%{", because HCL splits such a run wrongly.
var markerEscaper = strings.NewReplacer("$$${", `\u0024\u0024{`, "%%%{", `\u0025\u0025{`)

// writeLiteralText escapes text for a quoted template. A final "$" would escape an interpolation that follows it.
func writeLiteralText(text string, precedesInterpolation bool) *hclwrite.Token {
	quoted := string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
	escaped := markerEscaper.Replace(quoted[1 : len(quoted)-1])
	if prefix, ok := strings.CutSuffix(escaped, "$"); ok && precedesInterpolation {
		escaped = prefix + `\u0024`
	}
	return newToken(hclsyntax.TokenQuotedLit, escaped)
}

func writeReference(address string) hclwrite.Tokens {
	names := strings.Split(address, ".")
	traversal := hcl.Traversal{hcl.TraverseRoot{Name: names[0]}}
	for _, name := range names[1:] {
		traversal = append(traversal, hcl.TraverseAttr{Name: name})
	}
	return hclwrite.TokensForTraversal(traversal)
}
