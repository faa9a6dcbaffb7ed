package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A splice replaces a span of the source with text. An edit is a set of splices that are applied together.
type (
	splice struct {
		span
		text string
	}
	edit []splice
)

// emptyTableMarker is appended to the key of an empty table when an edit adds its first entry, so that deleting the
// last entry preserves the table. In YAML it also comments out a "{}" or "null" value.
const emptyTableMarker = " # was empty"

// An editPlanner generates proposed edits for a file. Its source always ends with a line terminator, so the last line
// needs no special case.
type editPlanner struct {
	*renderedTree
	format            Format
	delimiters        Delimiters
	source, eol       string
	lacksFinalNewline bool
}

func (f *File) newEditPlanner() *editPlanner {
	p := &editPlanner{renderedTree: f.primary, format: f.format, delimiters: f.passes[0], source: f.source, eol: "\n"}
	if strings.HasSuffix(f.source[:findLineEnd(f.source, 0)], "\r\n") {
		p.eol = "\r\n"
	}
	if p.lacksFinalNewline = f.source != "" && !strings.HasSuffix(f.source, "\n"); p.lacksFinalNewline {
		p.source += p.eol
	}
	return p
}

// applyEdit returns the source with e applied, or false if the splices of e overlap.
func (p *editPlanner) applyEdit(e edit) (string, bool) {
	slices.SortStableFunc(e, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var b strings.Builder
	offset := 0
	for _, s := range e {
		if s.start < offset || s.end < s.start {
			return "", false
		}
		b.WriteString(p.source[offset:s.start] + strings.ReplaceAll(s.text, "\n", p.eol))
		offset = s.end
	}
	text := b.String() + p.source[offset:]
	if p.lacksFinalNewline {
		text = strings.TrimSuffix(text, p.eol)
	}
	return text, true
}

// newSplice returns a splice that replaces the source of the rendered span s with text.
func (p *editPlanner) newSplice(s span, text string) splice {
	end := p.mapEndOffset(s.end)
	if s.start == s.end {
		return splice{span{end, end}, text}
	}
	return splice{span{p.mapStartOffset(s.start), end}, text}
}

// getSourceLines returns the span of the complete source lines that produce the rendered span s.
func (p *editPlanner) getSourceLines(s span) span {
	return span{findLineStart(p.source, p.mapStartOffset(s.start)), findLineEnd(p.source, p.mapEndOffset(s.end))}
}

// proposeInsertAfter proposes inserting lines after the line that contains the rendered offset and after any comments
// indented under it. It also proposes the next 3 line boundaries, because those lines may close template blocks.
func (p *editPlanner) proposeInsertAfter(offset int, lines string) []edit {
	position := findLineEnd(p.source, p.mapEndOffset(offset))
	depth := len(getIndent(strings.TrimLeft(lines, "\n"), 0))
	for indent := getIndent(p.source, position); len(indent) > depth && p.source[position+len(indent)] == '#'; {
		position = findLineEnd(p.source, position)
		indent = getIndent(p.source, position)
	}
	var proposals []edit
	for range 4 {
		proposals = append(proposals, edit{{span{position, position}, lines}})
		position = findLineEnd(p.source, position)
	}
	return proposals
}

func (p *editPlanner) proposeAppend(lines string) edit {
	return edit{{span{len(p.source), len(p.source)}, lines}}
}

func (p *editPlanner) wasEmpty(n *Node) bool {
	return n.keyEnd > 0 && strings.HasPrefix(p.text[n.keyEnd:], emptyTableMarker)
}

func (p *editPlanner) proposeAdd(parent *Node, relativePath []string, value *Node) []edit {
	isEmpty := len(parent.Children) == 0 && parent.keyEnd > 0 && parent.parent.findBracketedAncestor() == nil
	if enclosing := parent.findBracketedAncestor(); enclosing != nil && !isEmpty {
		if !parent.bracketed && parent.null {
			return []edit{p.format.proposeReplace(p, parent, wrapInTables(relativePath, value))}
		}
		path := slices.Concat(parent.PathTo()[len(enclosing.PathTo()):], relativePath)
		return p.proposeAddInBrackets(parent, p.format.formatAssignment(p, path, value))
	}
	proposals := p.format.proposeAdd(p, parent, relativePath, value)
	if isEmpty && !p.wasEmpty(parent) {
		for i := range proposals {
			proposals[i] = append(edit{p.newSplice(span{parent.keyEnd, parent.keyEnd}, emptyTableMarker)}, proposals[i]...)
		}
	}
	return proposals
}

func (p *editPlanner) proposeAddInBrackets(parent *Node, item string) []edit {
	if len(parent.Children) == 0 {
		return []edit{{p.newSplice(span{parent.valueStart + 1, parent.valueStart + 1}, item)}}
	}
	last := parent.lastChild()
	end := span{last.end, last.end}
	sameLine := edit{p.newSplice(end, ", "+item)}
	if !p.startsLine(last) {
		return []edit{sameLine}
	}
	item = getIndent(p.text, last.start) + item
	if p.endsLineWithComma(last) {
		return append(p.proposeInsertAfter(last.end, item+",\n"), sameLine)
	}
	return []edit{{p.newSplice(end, ",\n"+item)}, sameLine}
}

func (p *editPlanner) proposeDelete(subtree, target *Node) []edit {
	if subtree.parent.findBracketedAncestor() == nil {
		return []edit{p.format.proposeDelete(p, subtree, target)}
	}
	var proposals []edit
	if p.startsLine(subtree) && p.endsLineWithComma(subtree) {
		proposals = append(proposals, edit{{p.getSourceLines(subtree.span), ""}})
	}
	if before := strings.TrimRight(p.text[:subtree.start], whitespace); strings.HasSuffix(before, ",") {
		proposals = append(proposals, edit{p.newSplice(span{len(before) - 1, subtree.end}, "")})
	}
	if after, ok := strings.CutPrefix(strings.TrimLeft(p.text[subtree.end:], whitespace), ","); ok {
		end := len(p.text) - len(strings.TrimLeft(after, " \t"))
		proposals = append(proposals, edit{p.newSplice(span{subtree.start, end}, "")})
	}
	return append(proposals, edit{p.newSplice(subtree.span, "")})
}

// proposeReplace returns the smallest edits first, because they preserve quotes, comments and template actions.
func (p *editPlanner) proposeReplace(old, value *Node) []edit {
	var proposals []edit
	switch {
	case old.Kind == Scalar && value.Kind == Scalar:
		proposals = p.proposeReplaceSuffix(old, value)
	case old.Kind == List && value.Kind == List && len(old.Children) > 0:
		proposals = p.proposeReplaceItem(old, value)
	}
	return append(proposals, p.format.proposeReplace(p, old, value))
}

// proposeReplaceSuffix proposes editing a string inside its quotes. If the prefix up to the last colon is unchanged, as
// when the port of an address changes, only the remainder is replaced.
func (p *editPlanner) proposeReplaceSuffix(old, value *Node) []edit {
	literal := p.text[old.valueStart:old.end]
	offset := strings.Index(literal, old.Value)
	if offset < 0 || value.unquoted || value.variable != "" {
		return nil
	}
	prefixLength := strings.LastIndex(value.Value, ":") + 1
	if !strings.HasPrefix(old.Value, value.Value[:prefixLength]) {
		prefixLength = 0
	}
	if unquoted := literal == old.Value; unquoted && prefixLength == 0 && !isPlainScalar(value.Value) {
		return nil
	}
	offset += old.valueStart
	return []edit{{p.newSplice(span{offset + prefixLength, offset + len(old.Value)}, value.Value[prefixLength:])}}
}

// proposeReplaceItem proposes appending, deleting or replacing the first item at which the lists old and value differ.
func (p *editPlanner) proposeReplaceItem(old, value *Node) []edit {
	i := 0
	current := old.Children
	desired := value.Children
	for i < min(len(current), len(desired)) && current[i].Value == desired[i].Value {
		i++
	}
	switch {
	case i < len(current) && len(desired) == len(current)-1:
		return p.proposeDelete(current[i], current[i])
	case i < len(current) && len(desired) == len(current):
		return p.proposeReplace(current[i], desired[i])
	case i != len(current) || len(desired) != i+1:
		return nil
	case old.bracketed:
		return p.proposeAddInBrackets(old, p.formatInline(desired[i]))
	}
	return p.proposeInsertAfter(old.end, getIndent(p.text, old.lastChild().start)+"- "+p.formatInline(desired[i])+"\n")
}

// formatInline formats n on one line. The spaces inside braces prevent nested tables from forming a template delimiter.
func (p *editPlanner) formatInline(n *Node) string {
	var parts []string
	switch {
	case n.Kind == List:
		for _, item := range n.Children {
			parts = append(parts, p.formatInline(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case n.Kind == Table:
		for _, entry := range n.Children {
			parts = append(parts, p.format.formatAssignment(p, []string{entry.Key}, entry))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case n.unquoted:
		return n.Value
	case n.variable != "":
		return fmt.Sprintf(`"%s env %q %s%s`, p.delimiters.Left, n.variable, p.delimiters.Right, quoteString(n.suffix)[1:])
	}
	return quoteString(n.Value)
}

// quoteString formats s as a JSON string, which is valid in both TOML and YAML.
func quoteString(s string) string {
	quoted, _ := json.Marshal(s) //nolint:errchkjson // Marshaling a string cannot fail.
	return unsafeTextEscaper.Replace(string(quoted))
}

// unsafeTextEscaper escapes two sequences that JSON allows: "{{", which starts a template action, and DEL, which TOML
// rejects.
var unsafeTextEscaper = strings.NewReplacer("{{", `\u007b\u007b`, "\x7f", `\u007f`)

func (p *editPlanner) startsLine(n *Node) bool {
	return findLineStart(p.text, n.start)+len(getIndent(p.text, n.start)) == n.start
}

func (p *editPlanner) endsLineWithComma(n *Node) bool {
	trailing, _, _ := strings.Cut(p.text[n.end:findLineEnd(p.text, n.end)], "#")
	return strings.TrimSpace(trailing) == ","
}
