openapi: 3.0.3
info:
  title: metricache
  version: 0.1.0
  description: The routes that metricache answers itself. With an upstream, all others pass through to it.
security: [{token: []}, {gateway: []}]
paths:
  /v1/metric-results:
    post:
      summary: Compute views of metrics
      parameters:
        - {name: X-Metricache-Hold, in: header, schema: {type: string}, description: The id of a read hold}
        - {name: Cache-Control, in: header, schema: {type: string}, description: no-cache computes everything anew}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses:
        "200":
          description: The results, in the order asked
          headers:
            Cache-Status: {schema: {type: string}, description: RFC 9211}
            Server-Timing: {schema: {type: string}}
            X-Metricache-As-Of: {schema: {type: string, format: date-time}, description: The moment that a hold shows}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Reply"}}
            text/csv: {schema: {type: string, description: "Without an upstream: a row for each value, point or bin"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/metric-definitions:
    get:
      summary: List the catalog's metrics
      responses:
        "200":
          description: The metrics, by key
          content:
            application/json:
              schema:
                type: object
                required: [metrics]
                properties:
                  metrics: {type: array, items: {$ref: "#/components/schemas/Definition"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/holds:
    post:
      summary: Take a read hold on the present
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {max_lag: {type: string, example: 1h}}}
      responses:
        "201": {$ref: "#/components/responses/Hold"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/holds/{id}/advance:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    post:
      summary: Move a hold to the present
      responses:
        "200": {$ref: "#/components/responses/Hold"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/holds/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    delete:
      summary: Release a hold
      responses:
        "204": {description: Released}
        default: {$ref: "#/components/responses/Problem"}
  /health:
    get:
      summary: Tell that the process runs
      security: []
      responses:
        "200": {description: It does}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, bearerFormat: JWT}
    gateway: {type: apiKey, in: header, name: X-Tenant-ID}
  responses:
    Hold:
      description: The hold
      content:
        application/json:
          schema:
            type: object
            required: [id, as_of, max_lag]
            properties: {id: {type: string}, as_of: {type: string, format: date-time}, max_lag: {type: string}}
    Problem:
      description: An RFC 9457 problem
      content:
        application/problem+json:
          schema:
            type: object
            required: [type, title, status, detail, context]
            properties:
              type: {type: string}
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
              context:
                type: object
                properties:
                  reason: {type: string}
                  field_violations:
                    type: array
                    items:
                      type: object
                      properties:
                        field: {type: string}
                        description: {type: string}
                        reason: {type: string, enum: [INVALID, UNAVAILABLE, NOT_HOLDABLE, metric_result_too_large, cursor_expired]}
  schemas:
    Number: {type: number, nullable: true}
    Names: {type: array, items: {type: string}}
    Entity:
      type: object
      required: [type]
      additionalProperties: false
      properties:
        type: {type: string, enum: [person, tenant]}
        ids:
          type: array
          minItems: 1
          maxItems: 1000
          items: {oneOf: [{type: string}, {type: integer}]}
          description: People's UUIDs, or any ids of a mapped source
        all: {type: boolean, description: "Everyone, in place of ids; for rollup and top"}
    Period:
      type: object
      required: [from, to]
      description: Dates, both included, or RFC 3339 instants, of which to is not. At most 400 days.
      properties: {from: {type: string}, to: {type: string}}
    Filters:
      type: array
      maxItems: 10
      items:
        type: object
        required: [dimension, values]
        properties:
          dimension: {type: string}
          values: {type: array, minItems: 1, maxItems: 100, items: {type: string}}
    Request:
      type: object
      required: [entity, period, metrics]
      properties:
        entity: {$ref: "#/components/schemas/Entity"}
        period: {$ref: "#/components/schemas/Period"}
        compare_to: {$ref: "#/components/schemas/Period"}
        metrics:
          type: array
          minItems: 1
          maxItems: 50
          items:
            type: object
            required: [metric_key, views]
            properties:
              metric_key: {type: string}
              filters: {$ref: "#/components/schemas/Filters"}
              views: {type: array, minItems: 1, maxItems: 20, items: {$ref: "#/components/schemas/ViewRequest"}}
    ViewRequest:
      type: object
      required: [view]
      properties:
        view: {type: string, enum: [period, peer, timeseries, breakdown, histogram, rollup, top]}
        include_parts: {type: boolean, description: For the timeseries of a ratio}
        cohort_key: {type: string, description: For peer}
        quantiles: {type: array, maxItems: 20, items: {type: number, minimum: 0, maximum: 1}, description: For peer}
        bucket: {type: string, enum: [minute, five_minutes, hour, day, week, month, auto], description: For timeseries; day by default}
        dimensions: {$ref: "#/components/schemas/Names"}
        group_limit:
          type: object
          description: For a timeseries or rollup with dimensions
          required: [count, include_remainder]
          properties:
            count: {type: integer, minimum: 1, maximum: 50}
            rank_by_metric: {type: string}
            include_remainder: {type: boolean}
        page:
          type: object
          description: For timeseries and breakdown
          required: [size]
          properties: {size: {type: integer, minimum: 1, maximum: 5000}, cursor: {type: string}}
        count: {type: integer, minimum: 1, maximum: 1000, description: Required for top}
        order: {type: string, enum: [highest, lowest], description: For top; highest by default}
    Labels:
      type: object
      required: [metric_key, label, format, direction]
      properties:
        metric_key: {type: string}
        label: {type: string}
        short_label: {type: string}
        description: {type: string}
        explanation: {type: string}
        unit: {type: string, nullable: true}
        format: {type: string, enum: [integer, decimal, currency, percent]}
        direction: {type: string, enum: [higher_is_better, lower_is_better, neutral]}
    Definition:
      allOf:
        - $ref: "#/components/schemas/Labels"
        - type: object
          required: [entity_type, dimensions, tags, is_enabled, origin, schema_status]
          properties:
            entity_type: {type: string, enum: [person, tenant]}
            dimensions: {$ref: "#/components/schemas/Names"}
            tags: {$ref: "#/components/schemas/Names"}
            is_enabled: {type: boolean}
            origin: {type: string, enum: [builtin, custom]}
            schema_status: {type: string}
    Reply:
      type: object
      required: [metrics]
      properties:
        metrics:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Labels"
              - type: object
                required: [computation, views, selection]
                properties:
                  computation: {type: string, enum: [sum, count, ratio, median, percentile, stddev, distinct_count, mean, min, max, quantile, increase]}
                  scale: {type: number}
                  level: {type: number}
                  q: {type: number}
                  views: {type: array, items: {$ref: "#/components/schemas/View"}}
                  selection:
                    type: object
                    required: [metric_key, entity, period, filters]
                    properties:
                      metric_key: {type: string}
                      entity: {$ref: "#/components/schemas/Entity"}
                      period: {$ref: "#/components/schemas/Period"}
                      filters: {$ref: "#/components/schemas/Filters"}
    View:
      type: object
      required: [view]
      additionalProperties: false
      properties:
        view: {type: string, enum: [period, peer, timeseries, breakdown, histogram, rollup, top]}
        bucket: {type: string, enum: [minute, five_minutes, hour, day, week, month]}
        dimensions: {$ref: "#/components/schemas/Names"}
        next_cursor: {type: string, nullable: true, description: In a paged view; null on the last page}
        series: {type: array, items: {$ref: "#/components/schemas/Series"}}
        values:
          type: array
          items:
            anyOf:
              - $ref: "#/components/schemas/Value"
              - $ref: "#/components/schemas/Peers"
              - $ref: "#/components/schemas/Histogram"
              - $ref: "#/components/schemas/Rollup"
    Group:
      type: array
      items:
        type: object
        required: [key, value, label]
        properties: {key: {type: string}, value: {type: string}, label: {type: string}}
    Value:
      type: object
      description: A row of period, top or breakdown
      required: [entity_id, value]
      properties:
        entity_id: {type: string}
        dimensions: {$ref: "#/components/schemas/Group"}
        value: {$ref: "#/components/schemas/Number"}
        present: {type: boolean, description: In a breakdown with compare_to}
        compare_to:
          oneOf:
            - {type: number}
            - {type: object, required: [value, present], properties: {value: {$ref: "#/components/schemas/Number"}, present: {type: boolean}}}
    Rollup:
      type: object
      required: [dimensions, value, contributing_entity_count]
      properties:
        dimensions: {$ref: "#/components/schemas/Group"}
        value: {$ref: "#/components/schemas/Number"}
        contributing_entity_count: {type: integer}
        rank: {type: integer}
        remainder: {type: boolean}
        label: {type: string}
    Peers:
      type: object
      required: [entity_id, target_value, p25, median, p75, min, max, "n"]
      properties:
        entity_id: {type: string}
        target_value: {$ref: "#/components/schemas/Number"}
        p25: {$ref: "#/components/schemas/Number"}
        median: {$ref: "#/components/schemas/Number"}
        p75: {$ref: "#/components/schemas/Number"}
        min: {$ref: "#/components/schemas/Number"}
        max: {$ref: "#/components/schemas/Number"}
        "n": {type: integer}
        quantiles:
          type: array
          items:
            type: object
            required: [level, value]
            properties: {level: {type: number}, value: {$ref: "#/components/schemas/Number"}}
    Histogram:
      type: object
      description: It has an entity_id, or else the dimensions by which all entities are pooled
      required: [bins]
      properties:
        dimensions: {$ref: "#/components/schemas/Group"}
        entity_id: {type: string}
        bins:
          type: array
          items:
            type: object
            required: [lo, hi, count]
            properties: {lo: {type: number}, hi: {type: number}, count: {type: integer}}
    Series:
      type: object
      required: [entity_id, dimensions, total, points]
      properties:
        entity_id: {type: string}
        dimensions: {$ref: "#/components/schemas/Group"}
        total: {$ref: "#/components/schemas/Number"}
        rank: {type: integer}
        remainder: {type: boolean}
        label: {type: string}
        points:
          type: array
          items:
            type: object
            required: [bucket_start, value]
            properties:
              bucket_start: {type: string}
              value: {$ref: "#/components/schemas/Number"}
              numerator: {$ref: "#/components/schemas/Number"}
              denominator: {$ref: "#/components/schemas/Number"}
