package document

import "maps"

// A change describes an edit. It sets path to value, renames the last key of path to newKey, or deletes path if neither
// is set.
type change struct {
	path   []string
	value  *Node
	newKey string
}

// isOnlyDifference reports whether c is the only difference between the trees before and after. foldKey normalizes keys
// for comparison.
func (c change) isOnlyDifference(before, after *Node, foldKey func(string) string) bool {
	paths := pathInterner{foldKey: foldKey, ids: map[pathEdge]pathID{}}
	pathIDs := []pathID{rootPathID}
	for _, key := range c.path {
		pathIDs = append(pathIDs, paths.internChild(pathIDs[len(pathIDs)-1], key))
	}
	target := pathIDs[len(c.path)]
	parent := pathIDs[len(c.path)-1]

	expected, actual := map[pathID]leaf{}, map[pathID]leaf{}
	paths.collectLeaves(expected, before, rootPathID, target)
	paths.collectLeaves(actual, after, rootPathID, noPathID)
	if renamed := paths.findNode(before, c.path); c.newKey != "" && renamed != nil {
		paths.collectLeaves(expected, renamed, paths.internChild(parent, c.newKey), noPathID)
	}
	if c.value != nil {
		paths.collectLeaves(expected, c.value, target, noPathID)
	}
	// Ignore the ancestor tables of c.path, which may be empty in only one of the trees.
	for _, id := range pathIDs[:len(c.path)] {
		for _, leaves := range []map[pathID]leaf{expected, actual} {
			if leaves[id].kind != Scalar {
				delete(leaves, id)
			}
		}
	}
	return maps.Equal(expected, actual)
}

type leaf struct {
	kind  Kind
	value string
	null  bool
}

// A pathID is an interned path. Its size does not depend on the length of the path's keys.
type pathID int

const (
	noPathID pathID = iota - 1
	rootPathID
)

type pathEdge struct {
	parent pathID
	key    string
}

// A pathInterner assigns the same pathID to equal paths across several trees.
type pathInterner struct {
	foldKey func(string) string
	ids     map[pathEdge]pathID
}

func (paths pathInterner) internChild(parent pathID, key string) pathID {
	edge := pathEdge{parent, paths.foldKey(key)}
	id, ok := paths.ids[edge]
	if !ok {
		id = pathID(len(paths.ids) + 1)
		paths.ids[edge] = id
	}
	return id
}

// collectLeaves adds the leaves of n, whose path is id, to leaves. It omits the subtree at skipID.
func (paths pathInterner) collectLeaves(leaves map[pathID]leaf, n *Node, id, skipID pathID) {
	if id == skipID {
		return
	}
	if len(n.Children) == 0 {
		leaves[id] = leaf{n.Kind, n.Value, n.null}
	}
	for _, child := range n.Children {
		paths.collectLeaves(leaves, child, paths.internChild(id, child.Key), skipID)
	}
}

// findNode returns the node at path below n, comparing keys with foldKey, or nil.
func (paths pathInterner) findNode(n *Node, path []string) *Node {
	if len(path) == 0 {
		return n
	}
	key := paths.foldKey(path[0])
	for _, child := range n.Children {
		if paths.foldKey(child.Key) == key {
			return paths.findNode(child, path[1:])
		}
	}
	return nil
}
