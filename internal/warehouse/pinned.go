package warehouse

import (
	"context"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/query"
)

// compilerFor returns a compiler whose statements read the tables of the batch's pin.
func (o *Origin) compilerFor(ctx context.Context, batch fragment.Batch, tasks []task) (query.Compiler, error) {
	compiler := o.compiler
	compiler.Instead = map[query.Relation]query.Relation{}
	compiler.Expect = map[query.Relation]map[query.Relation]query.Proof{}
	compiler.Final = map[query.Relation]bool{}
	for _, task := range tasks {
		compiler.RankApart = compiler.RankApart || task.rankApart
	}
	for relation, read := range o.widestReads(tasks) {
		pinned := batch.Pin.Table(read)
		compiler.Instead[relation] = query.Relation(pinned.Relation)
		if batch.Purpose != fragment.ForReply { // for a reply alone, any table will do
			compiler.Expect[relation] = proofsOf(pinned)
		}
		final, err := o.needFinal(ctx, pinned.Relation)
		if err != nil {
			return compiler, err
		}
		compiler.Final[relation] = final
	}
	return compiler, nil
}

// widestReads returns, for each relation, one read that spans the dates of all tasks.
func (o *Origin) widestReads(tasks []task) map[query.Relation]epoch.Read {
	widest := map[query.Relation]epoch.Read{}
	for _, task := range tasks {
		reads, _ := o.Reads(task.view)
		for _, read := range reads {
			relation := query.Relation(read.Relation)
			if other, known := widest[relation]; known {
				read = read.Spanning(other)
			}
			widest[relation] = read
		}
	}
	return widest
}

func proofsOf(pinned epoch.Table) map[query.Relation]query.Proof {
	proofs := make(map[query.Relation]query.Proof, len(pinned.Proofs))
	for relation, proof := range pinned.Proofs {
		proofs[query.Relation(relation)] = query.Proof(proof)
	}
	return proofs
}
