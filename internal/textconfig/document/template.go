package document

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// Delimiters are the strings that enclose the actions of a Go template.
type Delimiters struct{ Left, Right string }

// DefaultDelimiters are the default delimiters of text/template.
var DefaultDelimiters = Delimiters{"{{", "}}"}

// placeholderMarker identifies a placeholder for a value that is computed only when the task starts. Digits separated
// by underscores are valid in a string, in a key and as a bare value. No name, port or address has this form.
const placeholderMarker = "7_07_007_707"

// IsKnown reports whether text contains no placeholder for a value that is computed when the task starts.
func IsKnown(text string) bool { return !strings.Contains(text, placeholderMarker) }

// newPlaceholder returns a placeholder that is deterministic for expression, so that the trees before and after an edit
// are comparable.
func newPlaceholder(expression string) string {
	return fmt.Sprintf("1%s%08d", placeholderMarker, crc32.ChecksumIEEE([]byte(expression))%1e8)
}

// A branchMode selects the branches of template loops and conditions that are rendered.
type branchMode int

const (
	takeAllBranches       branchMode = iota // conditions are true and loops run once
	skipConditionsInLoops                   // the same, but conditions inside loops, which often emit a separator, are false
	takeNoBranches
)

// render runs one template pass over r.text.
func (r *rendering) render(d Delimiters, mode branchMode, lookup LookupFunc) (*rendering, error) {
	if !strings.Contains(r.text, d.Left) {
		return r, nil
	}
	if strings.Count(r.text, d.Left) > MaxActions {
		return nil, ErrTooManyActions
	}
	tree := parse.New("")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(r.text, d.Left, d.Right, map[string]*parse.Tree{}); err != nil {
		if strings.Contains(err.Error(), "max expression depth") {
			return nil, ErrTooDeep
		}
		return nil, ErrTemplate
	}
	p := templatePass{
		rendering:  rendering{input: r, blockCount: r.blockCount, partial: r.partial, omissionCount: r.omissionCount},
		delimiters: d, branchMode: mode, lookup: lookup, variables: map[string]string{},
	}
	p.renderList(tree.Root, scope{})
	if p.err != nil {
		return nil, p.err
	}
	p.commentOutPlaceholderLines()
	p.text = string(p.output)
	return &p.rendering, nil
}

type templatePass struct {
	rendering
	delimiters  Delimiters
	branchMode  branchMode
	lookup      LookupFunc
	variables   map[string]string
	output      []byte
	lookupBytes int   // total bytes of the names and values of environment lookups
	err         error // set when a limit is exceeded
}

type scope struct {
	blockID int // ID of the enclosing loop or condition, or 0
	inLoop  bool
	depth   int // nesting depth of blocks and parentheses
}

func (p *templatePass) renderList(list *parse.ListNode, s scope) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		if p.err != nil {
			return
		}
		switch n := node.(type) {
		case *parse.TextNode:
			p.writeSegment(string(n.Text), segment{source: span{int(n.Pos), int(n.Pos) + len(n.Text)}}, s)
		case *parse.ActionNode:
			if exceedsMaxDepth(n.Pipe, s.depth) {
				p.err = ErrTooDeep
				return
			}
			value := p.evaluatePipeline(n.Pipe, s)
			if len(n.Pipe.Decl) == 0 {
				p.writeSegment(value, segment{source: p.findActionSpan(n.Pos), isAction: true}, s)
			} else if name := n.Pipe.Decl[0].String(); s.blockID == 0 {
				p.variables[name] = value
			} else {
				delete(p.variables, name)
			}
		case *parse.TemplateNode:
			p.writeSegment(newPlaceholder(n.String()), segment{source: p.findActionSpan(n.Pos), isAction: true}, s)
		case *parse.IfNode:
			p.renderBranch(&n.BranchNode, s)
		case *parse.RangeNode:
			p.renderBranch(&n.BranchNode, s)
		case *parse.WithNode:
			p.renderBranch(&n.BranchNode, s)
		}
	}
}

func (p *templatePass) renderBranch(n *parse.BranchNode, s scope) {
	if s.depth++; s.depth > MaxDepth || exceedsMaxDepth(n.Pipe, s.depth) {
		p.err = ErrTooDeep
		return
	}
	for _, variable := range n.Pipe.Decl {
		delete(p.variables, variable.String())
	}
	// Nomad blocks the task until the secret or variable exists, so "with secret" and "with nomadVar" are
	// unconditional.
	if function := n.Pipe.Cmds[0].Args[0].String(); n.NodeType == parse.NodeWith && len(n.Pipe.Cmds) == 1 &&
		(function == "secret" || function == "nomadVar") {
		p.renderList(n.List, s)
		return
	}
	p.blockCount++
	if n.ElseList != nil {
		p.omissionCount++
	}
	isLoop := n.NodeType == parse.NodeRange
	body := n.ElseList
	if p.branchMode == takeAllBranches || p.branchMode == skipConditionsInLoops && (isLoop || !s.inLoop) {
		body = n.List
	}
	p.renderList(body, scope{blockID: p.blockCount, inLoop: s.inLoop || isLoop, depth: s.depth})
}

// exceedsMaxDepth reports whether depth plus the parenthesis nesting of node exceeds MaxDepth.
func exceedsMaxDepth(node parse.Node, depth int) bool {
	switch n := node.(type) {
	case *parse.ChainNode:
		return exceedsMaxDepth(n.Node, depth)
	case *parse.PipeNode:
		return depth > MaxDepth || slices.ContainsFunc(n.Cmds, func(command *parse.CommandNode) bool {
			return slices.ContainsFunc(command.Args, func(arg parse.Node) bool { return exceedsMaxDepth(arg, depth+1) })
		})
	}
	return false
}

// evaluatePipeline evaluates literals, variables and environment lookups. It returns a placeholder for any other
// expression.
func (p *templatePass) evaluatePipeline(pipe *parse.PipeNode, s scope) string {
	var piped []string
	for _, command := range pipe.Cmds {
		var operands []string
		for _, arg := range command.Args {
			operand, ok := "", false
			switch arg := arg.(type) {
			case *parse.StringNode:
				operand, ok = arg.Text, true
			case *parse.NumberNode:
				operand, ok = arg.Text, true
			case *parse.VariableNode:
				operand, ok = p.variables[arg.String()]
			case *parse.PipeNode:
				operand, ok = p.evaluatePipeline(arg, s), true
			case *parse.IdentifierNode:
				operand, ok = arg.Ident, len(operands) == 0 && readsEnvironment(arg.Ident)
			}
			if !ok {
				return newPlaceholder(strconv.Itoa(s.blockID) + pipe.String())
			}
			operands = append(operands, operand)
		}
		operands = append(operands, piped...)
		if len(operands) > 1 {
			value, ok := p.getenv(operands[1])
			if !ok {
				return newPlaceholder(strconv.Itoa(s.blockID) + pipe.String())
			}
			operands[0] = value
		}
		piped = operands[:1]
	}
	return piped[0]
}

// getenv looks up name and counts the bytes against MaxSize, because an action can read a large variable without
// producing output.
func (p *templatePass) getenv(name string) (value string, ok bool) {
	if p.err != nil {
		return "", false
	}
	value, ok = p.lookup(name)
	if p.lookupBytes += len(name) + len(value); p.lookupBytes > MaxSize {
		p.err = ErrTooLarge
	}
	return value, ok
}

func readsEnvironment(function string) bool {
	return function == "env" || function == "mustEnv" || function == "envOrDefault"
}

func (p *templatePass) writeSegment(text string, seg segment, s scope) {
	if len(p.output)+len(text) > MaxSize {
		p.err = ErrTooLarge
		return
	}
	seg.span = span{len(p.output), len(p.output) + len(text)}
	seg.conditional = s.blockID != 0
	p.output = append(p.output, text...)
	p.segments = append(p.segments, seg)
}

// findActionSpan returns the span, including delimiters, of the action that contains pos.
func (p *templatePass) findActionSpan(pos parse.Pos) span {
	text := p.input.text
	end := int(pos)
	for end < len(text) && !strings.HasPrefix(text[end:], p.delimiters.Right) {
		quoted, _ := strconv.QuotedPrefix(text[end:])
		end += max(1, len(quoted))
	}
	return span{max(0, strings.LastIndex(text[:pos], p.delimiters.Left)), min(len(text), end+len(p.delimiters.Right))}
}

var (
	placeholderLinePattern     = regexp.MustCompile(`^(\s*1` + placeholderMarker + `\d{8})+\s*$`)
	multilineValueStartPattern = regexp.MustCompile(`(: +[|>][-+\d]*|= *("""|''')|[\[,])\s*$`)
)

// commentOutPlaceholderLines comments out each line that consists only of placeholders. Outside a multi-line string or
// list, such a line may contain any setting, so it sets p.partial.
func (p *templatePass) commentOutPlaceholderLines() {
	offset := 0
	inValue := false
	for line := range strings.Lines(string(p.output)) {
		if !IsKnown(line) && placeholderLinePattern.MatchString(line) {
			p.output[offset+strings.Index(line, placeholderMarker)-1] = '#'
			p.partial = p.partial || !inValue
			p.omissionCount++
		} else if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			inValue = strings.ContainsAny(trimmed, `|>"'[,`) && multilineValueStartPattern.MatchString(trimmed)
		}
		offset += len(line)
	}
}
