package fragment

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
)

var errExtrasDiffer = errors.New("the upstream's unknown members may depend on who was asked for")

// extras returns the unknown members to put around each piece.
//
// We cannot know what such a member means. It might count, or even name, the
// other people of the request that it came with. So it is used only for the same
// entities, or where requests for different entities brought the same one.
func (r *run) extras() ([]Extras, error) {
	all := make([]Extras, len(r.pieces))
	for i := range r.pieces {
		p := &r.pieces[i]
		if !filled(p.own) {
			continue
		}
		var seen []byte
		confirmed := false
		for j, s := range p.own {
			_, raw, _ := s.fragment.split()
			if j > 0 && bytes.Equal(raw, seen) {
				continue
			}
			var extras Extras
			if seen = raw; len(raw) > 0 && json.Unmarshal(raw, &extras) != nil {
				return nil, errExtrasDiffer
			}
			if j == 0 {
				all[i] = extras
			}
			if !extras.sameMetric(all[i]) || !bytes.Equal(extras.View, all[i].View) {
				return nil, errExtrasDiffer
			}
			confirmed = confirmed || len(raw) == 0 || r.epochs == nil || extras.Asked == r.Plan.entities || extras.Asked != all[i].Asked
		}
		if !confirmed || !bytes.Equal(all[i].Reply, all[0].Reply) || !all[i].sameMetric(all[i-p.index]) {
			return nil, errExtrasDiffer
		}
	}
	return all, nil
}

func (e Extras) sameMetric(other Extras) bool {
	return bytes.Equal(e.Reply, other.Reply) && bytes.Equal(e.Metric, other.Metric) && bytes.Equal(e.Selection, other.Selection)
}
