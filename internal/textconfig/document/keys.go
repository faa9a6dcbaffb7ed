package document

import (
	"slices"
	"strconv"
	"strings"
)

// maxLinearSearchEntries is the largest table size that is searched without a keyIndex.
const maxLinearSearchEntries = 8

// A keyIndex maps exact and case-folded keys to the entries of a large table.
type keyIndex struct {
	exact  map[string]*Node
	folded map[string][]*Node
}

func (index *keyIndex) addEntry(entry *Node) {
	index.exact[entry.Key] = entry
	key := foldCase(entry.Key)
	index.folded[key] = append(index.folded[key], entry)
}

func foldCase(key string) string { return strings.ToLower(key) }

func (n *Node) appendChild(child *Node) *Node {
	if n.Kind == List {
		child.Key = strconv.Itoa(len(n.Children))
	}
	child.parent = n
	n.Children = append(n.Children, child)
	switch {
	case n.Kind == List || len(n.Children) <= maxLinearSearchEntries:
	case n.index == nil:
		n.index = &keyIndex{map[string]*Node{}, map[string][]*Node{}}
		for _, entry := range n.Children {
			n.index.addEntry(entry)
		}
	default:
		n.index.addEntry(child)
	}
	return child
}

// getChild returns the table entry or list item whose key is exactly key, or nil.
func (n *Node) getChild(key string) *Node {
	if n.index != nil {
		return n.index.exact[key]
	}
	var i int
	if n.Kind == List {
		i, _ = strconv.Atoi(key) // A non-numeric key fails the comparison below.
	} else {
		i = slices.IndexFunc(n.Children, func(child *Node) bool { return child.Key == key })
	}
	if i < 0 || i >= len(n.Children) || n.Children[i].Key != key {
		return nil
	}
	return n.Children[i]
}

// findChildrenIgnoreCase returns the table entries whose key equals field case-insensitively.
func (n *Node) findChildrenIgnoreCase(field string) []*Node {
	if n.index != nil {
		return n.index.folded[foldCase(field)]
	}
	if n.Kind == List {
		return nil
	}
	var matches []*Node
	for _, child := range n.Children {
		if strings.EqualFold(child.Key, field) {
			matches = append(matches, child)
		}
	}
	return matches
}
