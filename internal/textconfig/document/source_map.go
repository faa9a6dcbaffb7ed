package document

import "sort"

// A rendering is the output of a template pass for one branchMode, with a source map back to its input.
type rendering struct {
	text       string
	segments   []segment  // empty if no template pass has run
	input      *rendering // output of the previous pass
	blockCount int        // number of loops and conditions evaluated in all passes
	partial    bool       // an action generates complete lines
	// omissionCount is the number of generated lines and of else branches, whose settings are not in text.
	omissionCount int
}

type segment struct {
	span
	source                span
	isAction, conditional bool
}

// mapStartOffset maps the start offset of a rendered span to a source offset. An offset within the output of an action
// maps to the start of that action.
func (r *rendering) mapStartOffset(offset int) int {
	if r.input == nil {
		return offset
	}
	i := sort.Search(len(r.segments), func(i int) bool { return r.segments[i].end > offset })
	if i == len(r.segments) {
		return r.mapEndOffset(offset)
	}
	seg := r.segments[i]
	if seg.isAction {
		return r.input.mapStartOffset(seg.source.start)
	}
	return r.input.mapStartOffset(seg.source.start + offset - seg.start)
}

// mapEndOffset maps the end offset of a rendered span to a source offset. An offset within the output of an action maps
// to the end of that action.
func (r *rendering) mapEndOffset(offset int) int {
	if r.input == nil {
		return offset
	}
	i := sort.Search(len(r.segments), func(i int) bool { return r.segments[i].end >= offset })
	if i == len(r.segments) {
		return 0
	}
	seg := r.segments[i]
	if seg.isAction {
		return r.input.mapEndOffset(seg.source.end)
	}
	return r.input.mapEndOffset(seg.source.start + offset - seg.start)
}

// isConditional reports whether any part of s is rendered from inside a template loop or condition.
func (r *rendering) isConditional(s span) bool {
	if r.blockCount == 0 {
		return false
	}
	for _, seg := range r.segments[sort.Search(len(r.segments), func(i int) bool { return r.segments[i].end > s.start }):] {
		if seg.start >= s.end {
			break
		}
		if seg.conditional || r.input.isConditional(seg.mapSpan(s)) {
			return true
		}
	}
	return false
}

// mapSpan returns the part of seg.source that produces the rendered span s.
func (seg segment) mapSpan(s span) span {
	if seg.isAction {
		return seg.source
	}
	return span{seg.source.start + max(0, s.start-seg.start), seg.source.end - max(0, seg.end-s.end)}
}
