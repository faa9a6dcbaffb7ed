package protocol

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
)

// The text of a pool's variable is Compress(routes) + [Separator] + Compress(state), where routes is the JSON of [Routes].
// Only the provider decodes the state. The routes come first, because under ACLs a task needs a policy to read a chunk.
const (
	// TextItem is the item that has the start of the text, or in a chunk its continuation.
	TextItem = "text"
	// ChunksItem lists the paths of the variables that continue the text, one per line. It is absent if the text fits.
	ChunksItem = "chunks"
	// Separator is not in the base64 alphabet.
	Separator = "."
)

// MaxDecompressedBytes bounds the memory that the routes or the state can take.
const MaxDecompressedBytes = 8 << 20

// Compress returns data as gzip in base64, because the items of a variable are text.
func Compress(data []byte) string {
	compressed := &bytes.Buffer{}
	writer := gzip.NewWriter(compressed)
	_, _ = writer.Write(data) // A write to a bytes.Buffer cannot fail.
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(compressed.Bytes())
}

// Decompress reverses [Compress]. The gzip checksum detects modified or truncated text. Errors never quote the text.
func Decompress(text string) ([]byte, error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return nil, errors.New("it is not gzip in base64")
	}
	data, err := io.ReadAll(io.LimitReader(reader, MaxDecompressedBytes+1))
	if err != nil {
		return nil, errors.New("its text is truncated or corrupt")
	}
	if len(data) > MaxDecompressedBytes {
		return nil, fmt.Errorf("it decompresses to more than %d bytes", MaxDecompressedBytes)
	}
	return data, nil
}

// SavedVariableFile has the JSON of [SavedVariable], in NOMAD_TASK_DIR.
const SavedVariableFile = "variable.json"

// A SavedVariable is the version of the pool's variable whose routes are in effect. The plugin starts from it during an
// outage, and the provider restores a lost variable from it.
type SavedVariable struct {
	// ModifyTime is the variable's, in nanoseconds. A restored snapshot lowers it, and every write raises it.
	ModifyTime int64 `json:"modifyTime"`
	// Text lacks the end of the state if the task cannot read the chunks that have it.
	Text string `json:"text"`
}
