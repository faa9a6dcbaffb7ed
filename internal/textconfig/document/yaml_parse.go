package document

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

type yamlFormat struct{}

func (yamlFormat) String() string { return "YAML" }

// yamlLineBreaks are the characters that the YAML parser treats as line breaks. CRLF counts as one break.
const yamlLineBreaks = "\r\n\u0085\u2028\u2029"

func (yamlFormat) parse(text string) (*tree, error) {
	r := yamlReader{text: text, lineOffsets: []int{0}, anchors: map[*yaml.Node]*Node{}}
	for position, char := range text {
		if (char < ' ' || char > '~') && strings.ContainsRune(yamlLineBreaks, char) && !strings.HasPrefix(text[position:], "\r\n") {
			r.lineOffsets = append(r.lineOffsets, position+utf8.RuneLen(char))
		}
	}
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
		if strings.Contains(err.Error(), "exceeded max depth") {
			return nil, ErrTooDeep
		}
		position := yaml.Node{Column: 1}
		if _, scanErr := fmt.Sscanf(err.Error(), "yaml: line %d:", &position.Line); scanErr != nil {
			return nil, err
		}
		return nil, syntaxError(r.findOffset(&position))
	}
	root := NewTable()
	if len(doc.Content) == 0 || doc.Content[0].ShortTag() == "!!null" {
		return &tree{root: root}, nil
	}
	if err := r.readNode(root, doc.Content[0]); err != nil {
		return nil, err
	}
	if root.Kind != Table {
		return nil, ErrSyntax
	}
	return &tree{root: root, aliasBytes: r.aliasBytes}, nil
}

// A yamlReader converts yaml.Node trees and computes the start and end byte offsets, which the parser does not report.
type yamlReader struct {
	nodeCounter
	text        string
	lineOffsets []int
	anchors     map[*yaml.Node]*Node
	aliasBytes  int
	// The last position that findOffset resolved. The next search resumes here, because JSON may be one long line.
	line, column, cursor int
}

// findOffset returns the byte offset at which y starts, after its anchor and tag.
func (r *yamlReader) findOffset(y *yaml.Node) int {
	if y.Line > len(r.lineOffsets) {
		return len(r.text)
	}
	if y.Line != r.line || y.Column < r.column {
		r.line, r.column, r.cursor = y.Line, 1, r.lineOffsets[y.Line-1]
	}
	for ; r.column < y.Column; r.column++ {
		_, size := utf8.DecodeRuneInString(r.text[r.cursor:])
		r.cursor += size
	}
	offset := r.cursor
	for offset < len(r.text) && (r.text[offset] == '&' || r.text[offset] == '!') {
		length := strings.IndexAny(r.text[offset:], whitespace)
		if length < 0 {
			return len(r.text)
		}
		offset = findNextToken(r.text, offset+length)
	}
	return offset
}

func (r *yamlReader) readNode(n *Node, y *yaml.Node) (err error) {
	n.valueStart = r.findOffset(y)
	// In a flow sequence, a single-entry mapping needs no braces: [url: a].
	n.bracketed = y.Style&yaml.FlowStyle != 0 && n.valueStart < len(r.text) && (r.text[n.valueStart] == '[' || r.text[n.valueStart] == '{')
	n.end = min(n.valueStart+1, len(r.text))
	switch y.Kind {
	case yaml.MappingNode:
		err = r.readTable(n, y)
	case yaml.SequenceNode:
		n.Kind = List
		for _, item := range y.Content {
			child, err := r.addNode(n, &Node{span: span{start: r.findOffset(item)}})
			if err == nil {
				err = r.readNode(child, item)
			}
			if err != nil {
				return err
			}
			n.end = child.end
		}
	case yaml.AliasNode:
		n.end = min(n.valueStart+len("*"+y.Value), len(r.text))
		err = r.expandAlias(n, r.anchors[y.Alias])
	default:
		n.end = r.findScalarEnd(n, y)
		if n.null = y.ShortTag() == "!!null"; !n.null {
			n.Kind = Scalar
			n.Value = y.Value
			n.literal = y.ShortTag() == "!!bool" || y.ShortTag() == "!!int" || y.ShortTag() == "!!float"
		}
	}
	if n.bracketed {
		n.end = skipDelimiter(r.text, n.end)
	}
	if y.Anchor != "" {
		r.anchors[y] = n
	}
	return err
}

func (r *yamlReader) readTable(n *Node, y *yaml.Node) error {
	var merged []*Node
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		if key.Kind != yaml.ScalarNode || n.getChild(key.Value) != nil {
			return syntaxError(r.findOffset(key))
		}
		entry := &Node{Key: key.Value, valueStart: r.findOffset(key)}
		if err := r.countNode(n, entry); err != nil {
			return err
		}
		entry.start = entry.valueStart
		entry.keySpans = []span{{entry.start, r.findScalarEnd(entry, key)}}
		entry.keyEnd = skipDelimiter(r.text, entry.keySpans[0].end)
		if err := r.readNode(entry, y.Content[i+1]); err != nil {
			return err
		}
		n.end = entry.end
		switch {
		case key.ShortTag() != "!!merge":
			n.appendChild(entry)
		case entry.Kind == List:
			merged = append(merged, entry.Children...)
		default:
			merged = append(merged, entry)
		}
	}
	for _, table := range merged {
		for _, entry := range table.Children {
			if n.getChild(entry.Key) == nil {
				entry.start = table.start
				entry.end = table.end
				entry.valueStart = table.valueStart
				n.appendChild(entry)
			}
		}
	}
	return nil
}

// expandAlias copies the value of anchor to the alias node n. Every copied node has the span of the alias, so an edit
// of a descendant fails verification.
func (r *yamlReader) expandAlias(n, anchor *Node) error {
	if anchor == nil {
		return ErrSyntax
	}
	// Aliases can double the expanded size with every line.
	if r.aliasBytes += len(anchor.Key) + len(anchor.Value) + len(": "); len(r.text)+r.aliasBytes > MaxSize {
		return ErrTooLarge
	}
	n.Kind = anchor.Kind
	n.Value = anchor.Value
	n.null = anchor.null
	n.literal = anchor.literal
	for _, child := range anchor.Children {
		copied, err := r.addNode(n, &Node{Key: child.Key, span: n.span, valueStart: n.valueStart})
		if err == nil {
			err = r.expandAlias(copied, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *yamlReader) findScalarEnd(n *Node, y *yaml.Node) int {
	rest := r.text[n.valueStart:]
	switch {
	case y.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		return n.valueStart + measureQuotedScalar(rest)
	case y.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
	case y.Value == "":
		n.valueStart = max(n.keyEnd, n.start)
		return n.valueStart
	case strings.HasPrefix(rest, y.Value):
		return n.valueStart + len(y.Value)
	}
	// A multi-line scalar includes the lines that are indented deeper than its key.
	end := n.valueStart
	depth := len(getIndent(r.text, n.start))
	for line := n.valueStart; line < len(r.text); line = findLineEnd(r.text, line) {
		content := strings.TrimRight(r.text[line:findLineEnd(r.text, line)], whitespace)
		if content == "" {
			continue
		}
		if line > n.valueStart && len(getIndent(r.text, line)) <= depth {
			break
		}
		end = line + len(content)
	}
	return end
}

func measureQuotedScalar(text string) int {
	for i := 1; i < len(text); i++ {
		switch {
		case text[0] == '"' && text[i] == '\\', text[0] == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == text[0]:
			return i + 1
		}
	}
	return len(text)
}
