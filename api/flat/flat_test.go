package flat

import (
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/metric"
)

func TestEveryViewBecomesRowsUnderOneHeader(t *testing.T) {
	m := &metric.Metric{}
	request := &metric.Request{Compared: &metric.Period{}, Metrics: []metric.Selection{{Views: []*metric.View{
		{Kind: metric.PeerView, Metric: m, Quantiles: []float64{0.9}},
		{Kind: metric.BreakdownView, Metric: m, Dimensions: []string{"value"}, Page: &metric.Page{}},
		{Kind: metric.HistogramView, Metric: m},
	}}}}
	const reply = `{"metrics":[{"metric_key":"k","views":[
		{"view":"period","values":[{"entity_id":"-5","value":-1.5,"compare_to":2},{"entity_id":"@a","value":null}]},
		{"view":"peer","values":[{"entity_id":"a","target_value":3,"median":4,"p25":null,"n":6,"quantiles":[{"level":0.9,"value":7}]}]},
		{"view":"breakdown","values":[{"entity_id":"a","dimensions":[{"key":"value","value":"x,y","label":" =1"}],
			"value":8,"present":true,"compare_to":{"value":9,"present":true}}]},
		{"view":"breakdown","values":[],"next_cursor":"on"},
		{"view":"histogram","values":[{"entity_id":"a","bins":[{"lo":0,"hi":1,"count":2}]},{"entity_id":"b","bins":[]}]}]}]}`
	const want = `metric_key,view,entity_id,value:dimension,value:label,value,compare_to,lo,hi,count,p25,median,p75,min,max,n,next_cursor,quantile:0.9
k,period,-5,,,-1.5,2,,,,,,,,,,,
k,period,'@a,,,,,,,,,,,,,,,
k,peer,a,,,3,,,,,,4,,,,6,,7
k,breakdown,a,"x,y",' =1,8,9,,,,,,,,,,,
k,breakdown,,,,,,,,,,,,,,,on,
k,histogram,a,,,,,0,1,2,,,,,,,,
`
	var out strings.Builder
	if err := Write(&out, request, []byte(reply)); err != nil || out.String() != want {
		t.Errorf("%v:\n%s", err, out.String())
	}
}
