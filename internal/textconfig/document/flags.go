package document

import (
	"regexp"
	"slices"
	"strings"
)

// Flags is a [Document] of command-line arguments such as --entryPoints.web.address=:80. Flag names are
// case-insensitive.
type Flags struct {
	args    []string
	lookup  LookupFunc
	root    *Node
	flags   []flag
	partial bool
	size    int
}

// A flag is a span of argument indexes. It covers one argument, or two if the value is a separate argument.
type flag struct {
	span
	node *Node
}

var variableReferencePattern = regexp.MustCompile(`\$\{[^}]*\}`)

// Expand interpolates each ${NAME} in text as Nomad does. An undefined variable becomes a placeholder; see [IsKnown].
// Once more than [MaxSize] bytes have been added, the remaining references are left unexpanded, and the caller must
// reject the result.
func Expand(text string, lookup LookupFunc) string {
	if !strings.Contains(text, "${") {
		return text
	}
	addedBytes := 0
	return variableReferencePattern.ReplaceAllStringFunc(text, func(ref string) string {
		if addedBytes > MaxSize {
			return ref
		}
		value, ok := lookup(ref[2 : len(ref)-1])
		if !ok {
			value = newPlaceholder(ref)
		}
		addedBytes += len(value)
		return value
	})
}

// ParseFlags parses rawArgs, which exclude the program name. Every error that it returns is a [LimitError].
func ParseFlags(rawArgs []string, lookup LookupFunc) (*Flags, error) {
	f := &Flags{args: rawArgs, lookup: lookup, root: NewTable()}
	args := make([]string, len(rawArgs))
	for i, arg := range rawArgs {
		args[i] = Expand(arg, lookup)
		if f.size += max(len(arg), len(args[i])) + 1; f.size > MaxSize {
			return nil, ErrTooLarge
		}
	}
	var counter nodeCounter
	for i := 0; i < len(args); i++ {
		arg := args[i]
		start := i
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || name == "" {
			f.partial = f.partial || !IsKnown(arg)
			continue
		}
		if !hasValue {
			value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
				value = args[i]
			}
		}
		n := f.root
		for key := range strings.SplitSeq(name, ".") {
			if n.Find(key) == nil {
				n.Kind = Table
				if _, err := counter.addNode(n, &Node{Key: key, Kind: Scalar}); err != nil {
					return nil, err
				}
			}
			n = n.Find(key)
		}
		if n.Value != "" {
			n.previousValues = append(n.previousValues, n.Value)
		}
		n.Value = value
		f.flags = append(f.flags, flag{span{start, i + 1}, n})
	}
	return f, nil
}

// Args returns the arguments with all edits applied.
func (f *Flags) Args() []string { return f.args }

// Size implements [Document].
func (f *Flags) Size() int { return f.size }

// Root implements [Document].
func (f *Flags) Root() *Node { return f.root }

// IsPartial implements [Document].
func (f *Flags) IsPartial() bool { return f.partial }

// Set implements [Document].
func (f *Flags) Set(path []string, value *Node) error {
	if value.Kind == Table {
		return mergeTable(f, path, value)
	}
	if value.Kind == List {
		value = NewString(strings.Join(value.Texts(), ","))
	}
	text := value.Value
	if value.variable != "" {
		text = "${" + value.variable + "}" + value.suffix
	}
	c := change{path: path, value: value}
	existing := f.listFlagsUnder(f.root.Find(path...))
	if len(existing) == 0 {
		insertIndex := f.findInsertIndex(path)
		return f.applyArgs(c, slices.Insert(slices.Clone(f.args), insertIndex, "--"+strings.Join(path, ".")+"="+text))
	}

	args := slices.Clone(f.args)
	last := existing[len(existing)-1]
	name := ""
	rawValue := args[last.end-1]
	if last.end-last.start == 1 {
		name, rawValue, _ = strings.Cut(rawValue, "=")
		name += "="
	}
	// Preserve a variable reference in the host part if only the port changes.
	if host := rawValue[:strings.LastIndex(rawValue, ":")+1]; host != "" {
		if port, ok := strings.CutPrefix(text, Expand(host, f.lookup)); ok {
			text = host + port
		}
	}
	args[last.end-1] = name + text
	if !IsKnown(text) {
		return ErrComputed
	}
	return f.applyArgs(c, removeFlags(args, existing[:len(existing)-1]))
}

// findInsertIndex returns the argument index after the last flag that shares the longest prefix with path.
func (f *Flags) findInsertIndex(path []string) int {
	for i := range slices.Backward(path) {
		if related := f.listFlagsUnder(f.root.Find(path[:i]...)); len(related) > 0 {
			return related[len(related)-1].end
		}
	}
	return len(f.args)
}

// Delete implements [Document].
func (f *Flags) Delete(path []string) error {
	return f.applyArgs(change{path: path}, removeFlags(f.args, f.listFlagsUnder(f.root.Find(path...))))
}

// Rename implements [Document].
func (f *Flags) Rename(path []string, key string) error {
	args := slices.Clone(f.args)
	for _, fl := range f.listFlagsUnder(f.root.Find(path...)) {
		keys := strings.Split(args[fl.start], ".")
		if len(keys) <= len(path) {
			return ErrLayout
		}
		keys[len(path)-1] = key
		args[fl.start] = strings.Join(keys, ".")
	}
	return f.applyArgs(change{path: path, newKey: key}, args)
}

func (f *Flags) listFlagsUnder(n *Node) []flag {
	return slices.DeleteFunc(slices.Clone(f.flags), func(fl flag) bool { return !fl.node.isWithin(n) })
}

// removeFlags returns a copy of args without the arguments of flags, which must be in ascending order.
func removeFlags(args []string, flags []flag) []string {
	kept := make([]string, 0, len(args))
	start := 0
	for _, fl := range flags {
		kept = append(kept, args[start:fl.start]...)
		start = fl.end
	}
	return append(kept, args[start:]...)
}

func (f *Flags) applyArgs(c change, args []string) error {
	if f.partial {
		return ErrPartial
	}
	next, err := ParseFlags(args, f.lookup)
	if err != nil {
		return wrapPostEditError(err)
	}
	if !c.isOnlyDifference(f.root, next.root, foldCase) {
		return ErrLayout
	}
	*f = *next
	return nil
}
