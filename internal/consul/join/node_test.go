package join

import "testing"

func TestNode_MatchesByNameAndID(t *testing.T) {
	web := Node{"web", "1", "dc1"}
	for name, c := range map[string]struct {
		stored, found     Node
		sameName, matches bool
	}{
		"same node":               {web, web, true, true},
		"new ID after data loss":  {web, Node{"web", "2", "dc1"}, true, false},
		"same ID, different name": {web, Node{"db", "1", "dc1"}, false, false},
		"in another datacenter":   {web, Node{"web", "2", "dc2"}, false, false},
		"only the name is stored": {Node{Name: "web"}, web, true, true},
		"nothing stored":          {Node{}, web, false, false},
		"both empty":              {Node{}, Node{}, false, false},
	} {
		sameName, matches := c.stored.HasSameName(c.found), c.stored.Matches(c.found)
		if sameName != c.sameName || matches != c.matches {
			t.Errorf("%s: got HasSameName %t and Matches %t, expected %t and %t", name, sameName, matches, c.sameName, c.matches)
		}
	}
}
