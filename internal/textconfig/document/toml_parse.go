package document

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

type tomlFormat struct{}

func (tomlFormat) String() string { return "TOML" }

// A statement is a TOML header or assignment. One table may be defined by many statements anywhere in the file.
type statement struct {
	span
	node    *Node // the table or value that the statement defines
	section *Node // the table of this header, or of the header that precedes this assignment
}

func (s statement) isHeader() bool { return s.node == s.section }

// A tomlReader builds a tree from the expressions of go-toml's parser. It enforces TOML's rules against table
// redefinition itself, because the library's check is quadratic in the number of keys.
type tomlReader struct {
	nodeCounter
	tree
	text         string
	dottedTables map[*Node]bool // tables created by dotted keys
}

func (tomlFormat) parse(text string) (*tree, error) {
	var parser unstable.Parser
	parser.Reset([]byte(text))
	r := &tomlReader{tree: tree{root: NewTable()}, text: text, dottedTables: map[*Node]bool{}}
	section := r.root
	for parser.NextExpression() {
		var s statement
		var err error
		if e := parser.Expression(); e.Kind == unstable.KeyValue {
			if s.node, err = r.readAssignment(section, e); err != nil {
				return nil, err
			}
			s.span = s.node.span
		} else {
			if section, s.span, err = r.readHeader(e); err != nil {
				return nil, err
			}
			s.node = section
		}
		s.section = section
		r.statements = append(r.statements, s)
	}
	if e, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok && len(e.Highlight) > 0 {
		if strings.Contains(e.Message, "levels deep") {
			return nil, ErrTooDeep
		}
		return nil, syntaxError(parser.Range(e.Highlight).Offset)
	}
	return &r.tree, parser.Error()
}

// readKey resolves the dotted key of e below n and creates missing tables.
func (r *tomlReader) readKey(n *Node, e *unstable.Node) (node *Node, keySpan span, err error) {
	keySpan.start = -1
	for keys := e.Key(); keys.Next(); {
		if n.Kind == List && !n.bracketed {
			n = n.lastChild()
		}
		name := string(keys.Node().Data)
		partSpan := getTOMLSpan(keys.Node())
		if keySpan.start < 0 {
			keySpan.start = partSpan.start
		}
		keySpan.end = partSpan.end
		child := n.getChild(name)
		if child == nil {
			if child, err = r.addNode(n, &Node{Key: name, span: keySpan}); err != nil {
				return nil, keySpan, err
			}
		} else if child.Kind == Scalar || child.bracketed {
			return nil, keySpan, syntaxError(partSpan.start)
		}
		child.keySpans = append(child.keySpans, partSpan)
		n = child
	}
	return n, keySpan, nil
}

func (r *tomlReader) readHeader(e *unstable.Node) (*Node, span, error) {
	n, key, err := r.readKey(r.root, e)
	if err != nil {
		return nil, key, err
	}
	headerSpan := span{strings.LastIndexByte(r.text[:key.start], '['), skipDelimiter(r.text, key.end)}
	if e.Kind == unstable.ArrayTable {
		if n.Kind != List && len(n.keySpans) > 1 {
			return nil, key, syntaxError(key.start)
		}
		headerSpan = span{headerSpan.start - 1, headerSpan.end + 1}
		n.Kind = List
		if n, err = r.addNode(n, &Node{span: headerSpan}); err != nil {
			return nil, key, err
		}
	}
	if n.keyEnd > 0 || n.Kind == List {
		return nil, key, syntaxError(key.start)
	}
	r.redefinesTable = r.redefinesTable || r.dottedTables[n]
	n.keyEnd = headerSpan.end
	return n, headerSpan, nil
}

func (r *tomlReader) readAssignment(table *Node, e *unstable.Node) (*Node, error) {
	n, key, err := r.readKey(table, e)
	if err != nil {
		return nil, err
	}
	if len(n.keySpans) > 1 {
		return nil, syntaxError(key.start)
	}
	err = r.readValue(n, e.Value(), findNextToken(r.text, skipDelimiter(r.text, key.end)))
	for ancestor := n.parent; ancestor != table; ancestor = ancestor.parent {
		ancestor.end = n.end
		if len(ancestor.keySpans) == 1 {
			r.dottedTables[ancestor] = true
		}
		r.redefinesTable = r.redefinesTable || !r.dottedTables[ancestor]
	}
	return n, err
}

func (r *tomlReader) readValue(n *Node, e *unstable.Node, offset int) error {
	n.valueStart = offset
	if e.Kind != unstable.Array && e.Kind != unstable.InlineTable {
		n.Kind = Scalar
		n.Value = string(e.Data)
		n.literal = e.Kind == unstable.Bool || e.Kind == unstable.Integer || e.Kind == unstable.Float
		n.end = getTOMLSpan(e).end
		return nil
	}
	if e.Kind == unstable.Array {
		n.Kind = List
	}
	offset++
	for items := e.Children(); items.Next(); {
		var item *Node
		var err error
		if n.Kind != List {
			item, err = r.readAssignment(n, items.Node())
		} else if item, err = r.addNode(n, &Node{span: span{start: findNextToken(r.text, offset)}}); err == nil {
			err = r.readValue(item, items.Node(), item.start)
		}
		if err != nil {
			return err
		}
		offset = item.end
	}
	n.bracketed = true
	n.end = skipDelimiter(r.text, offset)
	return nil
}

func getTOMLSpan(e *unstable.Node) span {
	return span{int(e.Raw.Offset), int(e.Raw.Offset + e.Raw.Length)}
}
