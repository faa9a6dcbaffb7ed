package certificate

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxInputBytes limits the length of the text that is scanned for PEM blocks.
const maxInputBytes = 256_000

// A pemBlock is the label and the undecoded body between a BEGIN line and its END line.
type pemBlock struct{ label, body string }

var (
	blockPattern = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)-----END ([A-Z0-9 ]{1,40})-----`)
	pathPattern  = regexp.MustCompile(`(?i)^\S+\.(pem|crt|cer|key)$`)
)

// parsePEMBlocks returns the blocks of text. Package pem silently skips indented or malformed blocks, and a chain with
// a missing certificate fails only for some clients. Errors never quote text, which may contain a key.
func parsePEMBlocks(text string) ([]pemBlock, error) {
	if len(text) > maxInputBytes {
		return nil, fmt.Errorf("it has more than %d kB. Provide one certificate with its chain, or one key", maxInputBytes/1000)
	}
	var blocks []pemBlock
	for _, match := range blockPattern.FindAllStringSubmatch(text, -1) {
		if match[1] == match[3] {
			blocks = append(blocks, pemBlock{match[1], match[2]})
		}
	}
	switch trimmed := strings.TrimSpace(text); {
	case len(blocks) != max(strings.Count(text, "-----BEGIN"), strings.Count(text, "-----END")):
		return nil, errors.New("a BEGIN line or an END line is missing or damaged. Copy the complete file again")
	case len(blocks) > 0:
		return blocks, nil
	case trimmed == "":
		return nil, errors.New("it is empty. Provide the text of a PEM file")
	case pathPattern.MatchString(trimmed):
		return nil, errors.New("it is a file name. Provide the file's content, with file()")
	case strings.HasPrefix(trimmed, base64.StdEncoding.EncodeToString([]byte("-----BEGI"))):
		return nil, errors.New("it is PEM that was base64-encoded again. Decode it with base64decode()")
	}
	return nil, errors.New("it has no BEGIN line, so it is not PEM. If it is DER or PKCS#12, convert it with openssl")
}

// decode returns the DER bytes of b. It ignores whitespace, including line endings and indentation.
func (b pemBlock) decode() ([]byte, error) {
	if strings.Contains(b.body, `\n`) {
		return nil, errors.New(`it has a backslash and an n in place of each newline. Unescape them with replace(text, "\\n", "\n")`)
	}
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(b.body), ""))
	if err != nil {
		return nil, errors.New("a block is not valid base64. Copy the complete file again")
	}
	return der, nil
}

func (b pemBlock) isPrivateKey() bool { return strings.HasSuffix(b.label, "PRIVATE KEY") }

func encodePEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}
