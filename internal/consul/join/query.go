package join

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	discover "github.com/hashicorp/go-discover"
)

// A Query is a cloud auto-join query. It holds go-discover's arguments, including "provider".
type Query map[string]string

var (
	quotedOrSpacePattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\s`)
	secretKeyPattern     = regexp.MustCompile(`secret|token|password|api_key|access_key`)

	errInvalidQuery = errors.New(`expected space-separated key=value pairs, each key once, with double quotes ` +
		`around a value that contains a space, a quote or an equals sign`)
)

// IsQuery reports whether text is a "provider=..." string rather than an address.
func IsQuery(text string) bool {
	return strings.Contains(text, "=")
}

// ParseQuery parses a "provider=..." string like Consul's retry_join, and also accepts line breaks.
func ParseQuery(text string) (Query, error) {
	args, err := discover.Parse(quotedOrSpacePattern.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return " "
	}))
	if err != nil {
		return nil, errInvalidQuery // go-discover's errors may quote parts of secrets.
	}
	query := Query{}
	for key, value := range args {
		query[strings.ToLower(key)] = value
	}
	if len(query) < len(args) {
		return nil, errInvalidQuery
	}
	query["provider"] = strings.ToLower(query["provider"])
	if _, ok := discover.Providers[query["provider"]]; !ok {
		return nil, fmt.Errorf("the discovery provider must be one of %s", strings.Join(ListProviders(), ", "))
	}
	return query, nil
}

// ListProviders returns the valid values of a query's "provider" argument.
func ListProviders() []string {
	return slices.Sorted(maps.Keys(discover.Providers))
}

// HasSecret reports whether the query holds a credential.
func (q Query) HasSecret() bool {
	return len(q.listSecrets()) > 0
}

func (q Query) listSecrets() (secrets []string) {
	for key, value := range q {
		if value != "" && secretKeyPattern.MatchString(key) {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// redact replaces the secrets of q in text, including their quoted and URL-escaped forms, which a cloud's error may
// echo.
func (q Query) redact(text string) string {
	var encodings []string
	for _, secret := range q.listSecrets() {
		quoted := strconv.Quote(secret)
		encodings = append(encodings, secret, quoted[1:len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret))
	}
	// Replace the longest first, because one secret may be a prefix of another.
	slices.SortFunc(encodings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, encoded := range encodings {
		pairs = append(pairs, encoded, "<secret>")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// A queryResult holds the addresses that a query found, or an error message if it found none.
type queryResult struct {
	addresses    []Address
	errorMessage string
}

// run queries the cloud provider. go-discover takes no context, so run cannot be canceled.
func (q Query) run() (result queryResult) {
	// Several go-discover providers dereference fields that the cloud API may omit. A panic would also abort the apply
	// of every other resource.
	defer func() {
		if cause := recover(); cause != nil {
			result = queryResult{errorMessage: fmt.Sprint("go-discover could not read the cloud's response: ", cause)}
		}
	}()

	hosts, err := discover.Providers[q["provider"]].Addrs(q, log.New(io.Discard, "", 0))
	if err != nil {
		return queryResult{errorMessage: strings.Join(strings.Fields(q.redact(err.Error())), " ")}
	}
	for _, host := range hosts {
		if address, err := ParseAddress(host); err == nil {
			result.addresses = append(result.addresses, address)
		}
	}
	if len(result.addresses) == 0 {
		result.errorMessage = "found no address"
	}
	return result
}
