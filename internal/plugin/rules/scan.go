package rules

import (
	"errors"
	"fmt"
	"go/scanner"
	"go/token"
	"strconv"
	"strings"
)

// A Token is one lexical element of a rule.
type Token struct {
	Text string
	// Offset is the token's byte offset in the rule.
	Offset int
}

// TokenizeRule splits a rule into tokens and drops comments. Traefik parses rules as Go expressions, so this uses Go's scanner.
func TokenizeRule(rule string) []Token {
	file := token.NewFileSet().AddFile("", -1, len(rule))
	lexer := &scanner.Scanner{}
	lexer.Init(file, []byte(rule), nil, 0)
	tokens := []Token{}
	for {
		position, kind, text := lexer.Scan()
		if kind == token.EOF {
			return tokens
		}
		if text == "" {
			text = kind.String()
		}
		if text != "\n" { // The scanner reports a line end as a semicolon with this text.
			tokens = append(tokens, Token{Text: text, Offset: file.Offset(position)})
		}
	}
}

// A Call is one matcher call in a rule.
type Call struct {
	// Name is in lower case.
	Name string
	Args []string
	// Negated is true if an odd number of ! operators applies to the call.
	Negated bool
	// Start and End are the byte offsets of the call in the rule.
	Start, End int
}

// ScanRule returns the matcher calls of a rule and the maximum depth of its parentheses. It runs in linear time without
// recursion, and does not validate the operators between the calls.
func ScanRule(rule string) ([]Call, int, error) {
	tokens := TokenizeRule(rule)
	calls := []Call{}
	negatedByDepth := []bool{false}
	negated := false
	maxDepth := 0
	for index := 0; index < len(tokens); index++ {
		text := tokens[index].Text
		switch {
		case text == "!":
			negated = !negated
		case text == "(":
			negatedByDepth = append(negatedByDepth, negated)
			if len(negatedByDepth)-1 > maxDepth {
				maxDepth = len(negatedByDepth) - 1
			}
		case text == ")" && len(negatedByDepth) > 1:
			negatedByDepth = negatedByDepth[:len(negatedByDepth)-1]
		case text == "&&" || text == "||":
			negated = negatedByDepth[len(negatedByDepth)-1]
		default:
			call, tokenCount, err := ScanCall(tokens[index:])
			if err != nil {
				return nil, maxDepth, err
			}
			call.Negated = negated
			calls = append(calls, call)
			index += tokenCount - 1
		}
	}
	return calls, maxDepth, nil
}

// ScanCall reads the matcher call at the start of tokens, and returns it with the number of tokens consumed.
func ScanCall(tokens []Token) (Call, int, error) {
	if len(tokens) == 0 {
		return Call{}, 0, errors.New("expected a matcher at the end")
	}
	if len(tokens) < 2 || tokens[1].Text != "(" || !token.IsIdentifier(tokens[0].Text) {
		return Call{}, 0, fmt.Errorf("expected a matcher at byte %d", tokens[0].Offset)
	}
	call := Call{Name: strings.ToLower(tokens[0].Text), Start: tokens[0].Offset}
	for index := 2; index < len(tokens); index++ {
		text := tokens[index].Text
		if text == ")" && len(call.Args) > 0 {
			call.End = tokens[index].Offset + 1
			return call, index + 1, nil
		}
		if text == "," && index%2 == 1 {
			continue
		}
		value, err := strconv.Unquote(text)
		if err != nil || value == "" || text[0] == '\'' || index%2 == 1 {
			return Call{}, 0, fmt.Errorf("expected a non-empty string in backticks at byte %d", tokens[index].Offset)
		}
		call.Args = append(call.Args, value)
	}
	return Call{}, 0, errors.New(`expected ")" at the end`)
}
