package document

import "strings"

const whitespace = " \t\r\n"

func findLineStart(text string, offset int) int {
	return strings.LastIndexByte(text[:offset], '\n') + 1
}

// findLineEnd returns the position after the first newline at or after offset, or len(text).
func findLineEnd(text string, offset int) int {
	if i := strings.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(text)
}

func getIndent(text string, offset int) string {
	line := text[findLineStart(text, offset):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// findNextToken returns the first position at or after offset that is not whitespace, a comma or a comment.
func findNextToken(text string, offset int) int {
	for offset < len(text) {
		switch text[offset] {
		case ' ', '\t', '\r', '\n', ',':
			offset++
		case '#':
			offset = findLineEnd(text, offset)
		default:
			return offset
		}
	}
	return len(text)
}

// skipDelimiter returns the position after the next single-byte token, such as a closing bracket.
func skipDelimiter(text string, offset int) int { return min(findNextToken(text, offset)+1, len(text)) }
