openapi: 3.1.0
info:
  title: learnd
  version: "0.1.0"
  description: |
    An online learning server: teach it one example at a time, and ask it at any moment.

    - An answer that acknowledges learning is sent once the examples are on disk.
    - The paths for examples exist under `/models/{name}`, and at the root for the model `default`.
    - A missing `Content-Type`, or curl's default form type, means JSON, or NDJSON on a stream path.
    - Any body may have `Content-Encoding: gzip` or `zstd`.
    - An unknown or repeated query parameter is an error. A flag takes `true`, `false`, `1` or `0`.
    - Errors are RFC 9457 problem details with a stable `code`. The `Problem` response lists them all.
servers:
  - url: /
security:
  - key: []
  - {}
tags:
  - {name: examples, description: "Learning, predicting and labelling."}
  - {name: default model, description: The same for the model `default`.}
  - {name: models, description: Declaring and watching models.}
  - {name: snapshots, description: Saved states and model files.}
  - {name: operations, description: Health and metrics.}

paths:
  /models/{name}/learn:
    parameters: &model [$ref: "#/components/parameters/name"]
    post:
      operationId: learn
      tags: [examples]
      summary: Learn one example, or an array
      description: |
        An array with a bad item is refused whole. With the type `application/x-ndjson`, `application/ndjson` or
        `application/jsonl`, this acts as `/learn/stream`, and takes its parameters and gives its answers.
      parameters: &learn-parameters
        - &label {$ref: "#/components/parameters/label"}
        - &weight {$ref: "#/components/parameters/weight"}
        - &id {$ref: "#/components/parameters/id"}
        - &top {$ref: "#/components/parameters/top"}
        - &key {$ref: "#/components/parameters/idempotencyKey"}
      requestBody: &examples {$ref: "#/components/requestBodies/Examples"}
      responses: &learn-responses
        "200":
          description: The prediction made before learning; an array for an array.
          content:
            application/json:
              schema:
                oneOf:
                  - &learned {$ref: "#/components/schemas/Learned"}
                  - {type: array, items: *learned}
        4XX: &problem {$ref: "#/components/responses/Problem"}
        5XX: *problem
  /models/{name}/learn/stream:
    parameters: *model
    post:
      operationId: learnStream
      tags: [examples]
      summary: Learn a stream of any length
      description: |
        A line takes effect as it arrives, and a bad line never stops the stream. Lines count from 1, and blank ones
        are ignored. A chunked body may be quiet for ever.
      parameters: &learn-stream-parameters
        - *label
        - *weight
        - *id
        - *top
        - *key
        - {name: predictions, in: query, description: Answer each line as it arrives., schema: &flag {type: boolean, default: false}}
        - &format {$ref: "#/components/parameters/format"}
        - &delimiter {$ref: "#/components/parameters/delimiter"}
        - &decimal {$ref: "#/components/parameters/decimal"}
        - &date-order {$ref: "#/components/parameters/dateOrder"}
      requestBody: &stream {$ref: "#/components/requestBodies/Stream"}
      responses: &learn-stream-responses
        "200":
          description: |
            The summary. With `predictions=true`, a `Learned` or a `LineError` for each line and then the summary; the
            status is then always 200, and an error that ends the stream is the `error` of the summary.
          content:
            application/json: &summary {schema: {$ref: "#/components/schemas/Summary"}}
            application/x-ndjson: {}
        "422": &all-rejected {$ref: "#/components/responses/AllRejected"}
        4XX: *problem
        5XX: *problem
  /models/{name}/predict:
    parameters: *model
    post:
      operationId: predict
      tags: [examples]
      summary: Predict one example, or an array
      description: |
        Labels are ignored, and nothing in the model changes. With an NDJSON type, this acts as `/predict/stream`.
      parameters: &predict-parameters
        - *label
        - *weight
        - *id
        - *top
        - &explain {$ref: "#/components/parameters/explain"}
        - &remember {$ref: "#/components/parameters/remember"}
        - *key
      requestBody: *examples
      responses: &predict-responses
        "200":
          description: The prediction; an array for an array.
          content:
            application/json:
              schema:
                oneOf:
                  - &predicted {$ref: "#/components/schemas/Predicted"}
                  - {type: array, items: *predicted}
        4XX: *problem
        5XX: *problem
  /models/{name}/predict/stream:
    parameters: *model
    post:
      operationId: predictStream
      tags: [examples]
      summary: Predict a stream of any length
      description: A client may send its whole body before it reads; up to `limits.unread_answer_bytes` wait on disk.
      parameters: &predict-stream-parameters
        [*label, *weight, *id, *top, *explain, *remember, *key, *format, *delimiter, *decimal, *date-order]
      requestBody: *stream
      responses: &predict-stream-responses
        "200":
          description: |
            A `Predicted` or a `LineError` for each line, in order, as it arrives, and no summary. An error that ends
            the stream is a last line `{"error": {"code", "detail"}}`, without `line`.
          content:
            application/x-ndjson: {}
        4XX: *problem
        5XX: *problem
  /models/{name}/label:
    parameters: *model
    post:
      operationId: label
      tags: [examples]
      summary: Label examples that were remembered
      description: |
        The example is learned now or, if the spec has a `pending.default_label`, at its deadline. An unknown or
        expired id is 404, and one already labelled 409. An array with a bad item is refused whole. With an NDJSON
        type, this acts as `/label/stream`.
      parameters: &label-parameters [*label, *weight, *id, *key]
      requestBody: &labels
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - &late-label {$ref: "#/components/schemas/LateLabel"}
                - {type: array, items: *late-label}
      responses: &label-responses
        "200":
          description: The label was taken; an array for an array.
          content:
            application/json:
              schema:
                oneOf:
                  - &labelled {$ref: "#/components/schemas/Labelled"}
                  - {type: array, items: *labelled}
        4XX: *problem
        5XX: *problem
  /models/{name}/label/stream:
    parameters: *model
    post:
      operationId: labelStream
      tags: [examples]
      summary: Label from a stream of any length
      parameters: &label-stream-parameters [*label, *weight, *id, *key, *format, *delimiter, *decimal, *date-order]
      requestBody: *stream
      responses: &label-stream-responses
        "200":
          description: The summary, whose `learned` counts the labels taken.
          content: {application/json: *summary}
        "422": *all-rejected
        4XX: *problem
        5XX: *problem
  /models/{name}/features:
    parameters: *model
    post:
      operationId: features
      tags: [examples]
      summary: Show an example's hashed vector
      parameters: &features-parameters [*label, *weight, *id]
      requestBody: *examples
      responses: &features-responses
        "200":
          description: The cells; an array for an array.
          content:
            application/json:
              schema:
                oneOf:
                  - &cells {$ref: "#/components/schemas/Cells"}
                  - {type: array, items: *cells}
        4XX: *problem
        5XX: *problem

  /learn:
    post: {operationId: learnDefault, tags: &default [default model], summary: "Learn one example, or an array",
           parameters: *learn-parameters, requestBody: *examples, responses: *learn-responses}
  /learn/stream:
    post: {operationId: learnStreamDefault, tags: *default, summary: Learn a stream of any length,
           parameters: *learn-stream-parameters, requestBody: *stream, responses: *learn-stream-responses}
  /predict:
    post: {operationId: predictDefault, tags: *default, summary: "Predict one example, or an array",
           parameters: *predict-parameters, requestBody: *examples, responses: *predict-responses}
  /predict/stream:
    post: {operationId: predictStreamDefault, tags: *default, summary: Predict a stream of any length,
           parameters: *predict-stream-parameters, requestBody: *stream, responses: *predict-stream-responses}
  /label:
    post: {operationId: labelDefault, tags: *default, summary: Label examples that were remembered,
           parameters: *label-parameters, requestBody: *labels, responses: *label-responses}
  /label/stream:
    post: {operationId: labelStreamDefault, tags: *default, summary: Label from a stream of any length,
           parameters: *label-stream-parameters, requestBody: *stream, responses: *label-stream-responses}
  /features:
    post: {operationId: featuresDefault, tags: *default, summary: Show an example's hashed vector,
           parameters: *features-parameters, requestBody: *examples, responses: *features-responses}

  /models:
    get:
      operationId: listModels
      tags: [models]
      summary: List the models that the key may see
      responses:
        "200":
          description: The models. One that damaged files have stopped gives only the reason.
          content:
            application/json:
              schema:
                type: object
                required: [models]
                properties:
                  models:
                    type: array
                    items:
                      oneOf:
                        - $ref: "#/components/schemas/Model"
                        - type: object
                          required: [name, status, detail]
                          properties: {name: &string {type: string}, status: {const: stopped}, detail: *string}
        4XX: *problem
        5XX: *problem
  /models/{name}:
    parameters: *model
    get:
      operationId: getModel
      tags: [models]
      summary: Show a model
      responses: &model-responses
        "200": &status {$ref: "#/components/responses/Model"}
        4XX: *problem
        5XX: *problem
    put:
      operationId: putModel
      tags: [models]
      summary: Declare a model
      description: |
        201 for a new model, and 200 for the same spec again. Another spec replaces a model that has learned nothing
        (200), and is otherwise 409. A combination that cannot work is 422. A spec may have at most 1 MiB.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Spec"}, example: {task: binary}}
      responses: &put-responses {"200": *status, "201": *status, 4XX: *problem, 5XX: *problem}
    patch:
      operationId: patchModel
      tags: [models]
      summary: Change `pending` and `shadow_of`
      description: A key that is absent stays, and `null` clears it. `pending` is merged key by key in the same way.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                pending: &pending {$ref: "#/components/schemas/PendingSettings"}
                shadow_of: &champion {type: [string, "null"], description: The model whose examples this one learns too.}
      responses: *model-responses
    delete:
      operationId: deleteModel
      tags: [models]
      summary: Delete a model and its snapshots
      description: Its challengers stay, as ordinary models. A model declared in the config comes back empty at the next start.
      responses: &done {"204": {description: Done.}, 4XX: *problem, 5XX: *problem}
  /models/{name}/quality:
    parameters: *model
    get:
      operationId: getQuality
      tags: [models]
      summary: Show the history of quality, drift events and the data of plots
      responses:
        "200":
          description: The model's quality.
          content: {application/json: {schema: {$ref: "#/components/schemas/Quality"}}}
        4XX: *problem
        5XX: *problem
  /models/{name}/rejections:
    parameters: *model
    get:
      operationId: listRejections
      tags: [models]
      summary: List the examples refused last
      responses:
        "200":
          description: Newest first. They are not kept across restarts.
          content:
            application/json:
              schema:
                type: object
                required: [rejections]
                properties:
                  rejections:
                    type: array
                    items:
                      allOf: [&rejection {$ref: "#/components/schemas/Rejection"}]
                      required: [unix_seconds]
                      properties: {unix_seconds: &number {type: number}}
        4XX: *problem
        5XX: *problem
  /models/{name}/promote:
    parameters: *model
    post:
      operationId: promote
      tags: [models]
      summary: Swap a challenger with its champion
      description: |
        Atomic, and doing it again undoes it. Each name keeps its `pending` and `shadow_of`. The answer is about
        `name`, which now holds the former champion. A model that is not a challenger is 409.
      responses: *model-responses
  /models/{name}/classes/{class}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: class, in: path, required: true, schema: *string}
    delete:
      operationId: retireClass
      tags: [models]
      summary: Retire a class, in the model and its challengers
      description: It is no longer predicted. A binary or regression model answers 409.
      responses: *done

  /models/{name}/snapshots:
    parameters: *model
    get:
      operationId: listSnapshots
      tags: [snapshots]
      summary: List snapshots
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [snapshots]
                properties:
                  snapshots: {type: array, items: &snapshot {$ref: "#/components/schemas/Snapshot"}}
        4XX: *problem
        5XX: *problem
    post:
      operationId: takeSnapshot
      tags: [snapshots]
      summary: Take a snapshot now
      responses:
        "201":
          description: The new snapshot, or the last one if nothing has changed since.
          content: {application/json: {schema: *snapshot}}
        4XX: *problem
        5XX: *problem
  /models/{name}/snapshots/{id}:
    parameters: &of-snapshot
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, schema: *string}
    get:
      operationId: downloadSnapshot
      tags: [snapshots]
      summary: Download a model file
      responses:
        "200":
          description: The learned model, without idempotency keys or pending examples.
          content: &model-file
            application/octet-stream: {schema: {type: string, format: binary}}
        4XX: *problem
        5XX: *problem
  /models/{name}/snapshots/{id}/restore:
    parameters: *of-snapshot
    post:
      operationId: restoreSnapshot
      tags: [snapshots]
      summary: Replace the live model with a snapshot
      description: The state before is snapshotted first. Idempotency keys, pending examples, `pending` and `shadow_of` stay.
      responses: *model-responses
  /models/{name}/import:
    parameters: *model
    put:
      operationId: importModel
      tags: [snapshots]
      summary: Create a model from a model file
      description: The file comes from a snapshot or from `learnd train`. A name in use is 409, unless `replace` is set.
      parameters:
        - {name: replace, in: query, description: Snapshot the live model and swap it atomically; 200., schema: *flag}
      requestBody: {required: true, content: *model-file}
      responses: *put-responses

  /healthz:
    get:
      operationId: health
      tags: [operations]
      summary: Whether the process answers
      security: []
      responses:
        "200":
          description: It does.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
  /readyz:
    get:
      operationId: readiness
      tags: [operations]
      summary: Whether the server can learn
      description: 503 while it is recovering or unable to write.
      security: []
      responses:
        "200":
          description: It can.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ready}}}}}
        "503": *problem
  /metrics:
    get:
      operationId: metrics
      tags: [operations]
      summary: Prometheus metrics
      description: They cover all models, so a key that is limited to some is refused.
      responses:
        "200": {description: Every name starts with `learnd_`., content: {text/plain: {schema: *string}}}
        4XX: *problem
  /openapi.yaml:
    get:
      operationId: openapi
      tags: [operations]
      summary: This document
      security: []
      responses:
        "200": {description: OpenAPI 3.1., content: {application/yaml: {}}}
  /:
    get:
      operationId: dashboard
      tags: [operations]
      summary: The dashboard
      security: []
      responses:
        "200": {description: A page that loads nothing from any other site., content: {text/html: {schema: *string}}}

components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
      description: |
        Needed once the server has a key. Without one, it refuses another site's `Origin` and an unknown `Host`.
        A key may be limited to named models; making or promoting a challenger needs its champion too.

        | Role | May |
        | --- | --- |
        | `predict` | Predict without remembering, and show features. |
        | `learn` | Learn, label, and predict with `remember`. |
        | `monitor` | Read models, quality, rejections, lists of snapshots and metrics. |
        | `admin` | Everything. |

  parameters:
    name:
      {name: name, in: path, required: true, example: default, schema: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"}}
    label:
      name: label
      in: query
      description: The field that holds the label; `label` if not given. Naming any role makes every record flat.
      schema: &field {type: string, minLength: 1}
    weight: {name: weight, in: query, description: The field that holds the weight., schema: *field}
    id: {name: id, in: query, description: The field that holds the id., schema: *field}
    top: {name: top, in: query, description: Keep only this many of the likeliest classes., schema: {type: integer, minimum: 1}}
    explain: {name: explain, in: query, description: Add `contributions`., schema: *flag}
    remember:
      name: remember
      in: query
      description: Keep each example under its `id`, for `/label`. Ids compare as strings, and the first one wins.
      schema: *flag
    format:
      name: format
      in: query
      description: By default what the `Content-Type` names, else `csv` if `delimiter` is given, else `ndjson`.
      schema: {enum: [ndjson, json, csv, tsv, vw, libsvm]}
    delimiter:
      name: delimiter
      in: query
      description: One punctuation mark, or `comma`, `semicolon` or `tab`. By default from the table's first rows.
      schema: {type: string, pattern: "^([ !#-/:-@\\[-`{-~]|comma|semicolon|tab)$"}
    decimal: {name: decimal, in: query, description: By default from the table's first rows., schema: {enum: [point, comma]}}
    dateOrder: {name: date_order, in: query, description: By default from the table's first rows., schema: {enum: [dmy, mdy]}}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        Examples already taken under this key are not taken again, so resending a broken upload finishes it. Other
        content under it is 409. A key is kept across restarts, for 24 hours after its last use or until 500,000 newer
        ones push it out. Predicting without `remember` ignores it.
      schema: {type: string, minLength: 1, maxLength: 255}

  requestBodies:
    Examples:
      required: true
      content:
        application/json:
          schema:
            oneOf:
              - &example {$ref: "#/components/schemas/Example"}
              - {type: array, items: *example}
          example: {features: {country: FR, age: 31, title: Cheap flights to Oslo}, label: 1, weight: 2, id: a7}
    Stream:
      description: One example on each line, or the `format` given. A table starts with its header.
      content:
        application/x-ndjson: {schema: *string}
        application/jsonl: {schema: *string}
        application/json: {schema: {type: array, items: *example}}
        text/csv: {schema: *string}
        text/tab-separated-values: {schema: *string}
        text/plain: {schema: *string}

  responses:
    Model:
      description: The model.
      content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
    AllRejected:
      description: Lines were rejected and none was learned or skipped, or a table's header or dialect is wrong.
      content: &problem-content {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Problem:
      description: |
        | Status | Codes |
        | --- | --- |
        | 400 | `invalid_query`, `invalid_header`, `invalid_body`, `invalid_json`, `invalid_utf8` |
        | 401 | `unauthorized` |
        | 403 | `forbidden` |
        | 404 | `not_found`, `model_not_found`, `snapshot_not_found`, `class_not_found`, `unknown_id` |
        | 405 | `method_not_allowed` |
        | 408 | `body_stalled` |
        | 409 | `model_exists`, `conflict`, `idempotency_conflict`, `already_labelled` |
        | 413 | `body_too_large`, `answer_too_large`, `answers_not_read`, `line_too_long`, `too_many_features` |
        | 415 | `unsupported_media_type` |
        | 421 | `model_elsewhere`, from a node of a cluster that does not hold the model |
        | 422 | `invalid_example`, `invalid_weight`, `missing_label`, `invalid_label`, `too_many_classes`, `nesting_too_deep`, `invalid_table`, `missing_id` |
        | 422 | `invalid_name`, `invalid_spec`, `invalid_model_file`, `too_many_models`, `too_much_memory` |
        | 429 | `overloaded` |
        | 503 | `storage_unavailable`, `model_stopped`, `recovering`, `shutting_down` |
        | 507 | `disk_full` |

        `duplicate_id` and `pending_full` come only as the `reason` that an example was not remembered.
      headers:
        Retry-After: {description: "Seconds; with 429, 503 and 507, but not `model_stopped`.", schema: {type: integer}}
        WWW-Authenticate: {description: With 401., schema: *string}
      content: *problem-content

  schemas:
    Example:
      description: With no `features` key, or when the query names a role, a record is flat.
      anyOf:
        - type: object
          required: [features]
          additionalProperties: false
          properties:
            features: {$ref: "#/components/schemas/Features"}
            label: &any-label {$ref: "#/components/schemas/Label"}
            weight: {type: number, minimum: 0, default: 1, description: An example of weight 0 is not counted in `examples`.}
            id: &any-id {type: [string, integer], description: Echoed in the answer.}
        - allOf: [$ref: "#/components/schemas/Features"]
          description: Flat. Every field but the label is a feature, even one called `id` or `weight`.
          properties: {label: *any-label}
    Features:
      type: object
      description: |
        | Value | Meaning |
        | --- | --- |
        | number | A quantity, at any scale. An integer's exact value is a category too. |
        | string | A category, whose words count too. |
        | string spelled as a number | That number. `"007"` and `"68e2"` are not numbers. |
        | ISO 8601 date or time | Field `F` gives `F.hour`, `F.weekday`, `F.month` and elapsed time. |
        | boolean | A category. |
        | `null`, `""` | The same as leaving the key out. |
        | array | Strings are a bag of categories; numbers are a dense vector. |
        | object | A namespace: `{"user": {"age": 3}}` is `{"user.age": 3}`. |
      additionalProperties: true
    Class:
      type: [string, number, boolean]
      description: '`1`, `1.0`, `"1"` and `"+1"` are one class, spelled as it was first taught. A fraction is refused.'
    Label:
      description: |
        Required to learn. Binary: 1/0, 1/-1, true/false or yes/no, also as strings in any case, or the two `classes`.
        Multiclass: a class. Regression: a number, also as a string. Multilabel: an array of classes.
      anyOf:
        - &class {$ref: "#/components/schemas/Class"}
        - &classes {type: array, items: *class}
    LateLabel:
      type: object
      required: [id, label]
      additionalProperties: false
      properties: {id: *any-id, label: *any-label}
    Prediction:
      type: object
      required: [prediction]
      properties:
        id: *any-id
        prediction:
          description: A class, a number, or the classes above 0.5. A multiclass model with no class yet gives `null`.
          anyOf: [*any-label, type: "null"]
        probability: &probability {type: number, minimum: 0, maximum: 1}
        score: {type: number, description: "The raw margin: for a binary task, and for any with `explain`."}
        probabilities: {type: object, additionalProperties: *probability, description: Multiclass and multilabel; likeliest first.}
    Learned:
      allOf: [&prediction {$ref: "#/components/schemas/Prediction"}]
      required: [examples]
      properties:
        examples: &learned-count {type: integer, minimum: 0, description: How many the model has learned.}
        skipped: &skipped {const: true, description: It was taken before under this key. A prediction is then the current one.}
    Predicted:
      allOf: [*prediction]
      properties:
        contributions:
          type: array
          description: Largest in size first. With the entry `bias`, they add up to `score`.
          items: {type: object, required: [feature, contribution], properties: {feature: *string, contribution: *number}}
        explained_class: {type: [string, "null"], description: "The likeliest class, which `contributions` are about."}
        remembered: {type: boolean}
        reason: &code {$ref: "#/components/schemas/Code"}
        detail: {type: string, description: "With `reason`, why the example was not remembered."}
    Labelled:
      type: object
      required: [id, labelled, examples]
      properties: {id: *any-id, labelled: {const: true}, skipped: *skipped, examples: *learned-count}
    Cells:
      type: object
      required: [cells]
      properties:
        id: *any-id
        cells:
          type: array
          description: The first is the bias. A number has several of one name. Weights are those of the likeliest class.
          items:
            type: object
            required: [feature, index, value, weight]
            properties: {feature: *string, index: &count {type: integer, minimum: 0}, value: *number, weight: *number}
    Summary:
      type: object
      required: [learned, rejected, skipped, errors]
      properties:
        learned: *count
        rejected: *count
        skipped: *count
        errors: &errors {type: array, maxItems: 100, items: *rejection, description: The first rejected lines.}
        error: &error {$ref: "#/components/schemas/Error"}
    LineError: {type: object, required: [line, error], properties: {line: *count, error: *error}}
    Rejection: {allOf: [*error], required: [line], properties: {line: *count}}
    Error:
      type: object
      required: [code, detail]
      properties: {code: *code, detail: {type: string, description: "Names the field, the cause and the remedy."}}
    Problem:
      description: When it ends a stream, it holds the summary so far.
      allOf: [*error]
      required: [type, title, status]
      properties:
        {type: *string, title: *string, status: {type: integer}, learned: *count, rejected: *count, skipped: *count, errors: *errors}
    Code:
      enum: [already_labelled, answer_too_large, answers_not_read, body_stalled, body_too_large, class_not_found, conflict,
             disk_full, duplicate_id, forbidden, idempotency_conflict, invalid_body, invalid_example, invalid_header,
             invalid_json, invalid_label, invalid_model_file, invalid_name, invalid_query, invalid_spec, invalid_table,
             invalid_utf8, invalid_weight, line_too_long, method_not_allowed, missing_id, missing_label, model_elsewhere,
             model_exists, model_not_found, model_stopped, nesting_too_deep, not_found, overloaded, pending_full, recovering,
             shutting_down, snapshot_not_found, storage_unavailable, too_many_classes, too_many_features, too_many_models,
             too_much_memory, unauthorized, unknown_id, unsupported_media_type]

    Spec:
      type: object
      required: [task]
      additionalProperties: false
      properties:
        task: {enum: [binary, multiclass, regression, multilabel]}
        bits: {type: integer, minimum: 10, maximum: 30, default: 22, description: The table has 2^bits cells.}
        classes: {type: array, items: *class, description: "The only classes allowed; for a binary task, the negative first."}
        learner:
          type: object
          description: A key that the algorithm does not use is refused. `auto` has none.
          additionalProperties: false
          properties:
            algorithm: {enum: [auto, sgd, adaptive, ftrl, pa, arow, cw, scw], default: auto}
            loss:
              enum: [logistic, hinge, squared_hinge, modified_huber, perceptron, squared, huber, quantile, poisson]
              description: "`sgd`, `adaptive` and `ftrl`: `logistic`, or `squared` for a regression."
            variant:
              type: [string, integer]
              description: "The default first. `arow`: A, B. `pa`: I, II, plain. `cw`: exact, variance. `scw`: I, II."
            schedule: {enum: [constant, inverse_scaling, optimal], description: "`sgd`. `optimal` needs `l1` or `l2`."}
            learning_rate: {type: number, exclusiveMinimum: 0, description: "`sgd`: 0.01. `adaptive` and `ftrl` (its α): 0.5."}
            power_t: {type: number, minimum: 0, maximum: 10, description: "`inverse_scaling`: 0.25. `adaptive`: 0.5, at most 1."}
            beta: {type: number, minimum: 0, description: "`ftrl`: 1."}
            l1: &penalty {type: number, minimum: 0, description: "`sgd` and `ftrl`: 0."}
            l2: *penalty
            r: {type: number, exclusiveMinimum: 0, description: "`arow`: 1."}
            c: {type: number, exclusiveMinimum: 0, description: "`pa` and `scw`: 1."}
            confidence: {type: number, exclusiveMinimum: 0.5, exclusiveMaximum: 1, description: "`cw`: 0.7. `scw`: 0.75, or 0.9 for II."}
            tau: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, description: "`quantile`: 0.5."}
            epsilon: {type: number, minimum: 0, description: "`huber`, and a regression by `pa` or `arow`: 0.1."}
        features:
          type: object
          description: A name stands for a field or a whole namespace. `text` keeps only words, `categorical` only the exact value.
          additionalProperties: false
          properties:
            numbers: {enum: [auto, raw], default: auto, description: "Scaled and binned, or as in the textbook rules."}
            ngrams: {type: integer, minimum: 1, maximum: 5, description: "By default 2, or 1 with `raw`."}
            text: &names {type: array, items: *string}
            categorical: *names
            ignore: *names
            cross:
              oneOf:
                - {const: all, description: Every pair of fields but texts and vectors.}
                - const: few
                  description: Pairs of categories and bins, in examples of up to 20 values. The default for `auto` regression.
                - {type: array, items: {type: array, items: *string, minItems: 2, maxItems: 3}}
        pending: *pending
        shadow_of: *champion
    PendingSettings:
      type: [object, "null"]
      description: How remembered examples wait for their labels. Downtime does not count.
      additionalProperties: false
      properties:
        ttl_seconds: {type: number, minimum: 0.001, maximum: 1000000000, default: 3600}
        default_label:
          description: What silence means. With it, every example is learned at its deadline, in the order remembered.
          anyOf: [*any-label, type: "null"]
        max_bytes: {type: integer, minimum: 0, default: 1000000000}
    Model:
      type: object
      required: [name, status, spec, examples, classes, quality, drift, table_fill, fields, warnings, pending]
      properties:
        name: *string
        status: {enum: [ok, diverged]}
        spec: {$ref: "#/components/schemas/Spec"}
        examples: *learned-count
        classes: *classes
        quality:
          type: object
          required: [lifetime, recent]
          properties: {lifetime: &metrics {$ref: "#/components/schemas/Metrics"}, recent: *metrics}
        drift:
          type: object
          properties:
            count: *count
            last: {anyOf: [&drift {$ref: "#/components/schemas/DriftEvent"}, type: "null"]}
        table_fill: *probability
        fields:
          type: object
          description: Up to 1000 fields that were learned. Only those with numbers have more than `count`.
          additionalProperties:
            type: object
            required: [count]
            properties: {count: *count, mean: &figure {type: [number, "null"]}, deviation: *figure, min: *figure, max: *figure}
        warnings:
          type: array
          items:
            type: object
            required: [code, detail]
            properties:
              code: {enum: [unseen_field, missing_field, unmatched_name, table_full, diverged, pending_full]}
              field: *string
              detail: *string
        pending:
          type: object
          properties: {waiting: *count, bytes: *count, expired: *count, refused: *count, is_full: {type: boolean}}
        comparison:
          type: object
          description: Of a challenger with its champion, over about the last 10,000 examples. It is `level` for the first 100.
          properties:
            champion: *string
            verdict: {enum: [better, worse, level]}
            examples: *count
            champion_loss: *number
            challenger_loss: *number
            difference: {type: number, description: The challenger's loss minus the champion's.}
            interval: {type: array, items: *number, minItems: 2, maxItems: 2, description: "Of the difference, at 99%."}
    Metrics:
      type: object
      description: |
        Each example is scored before it is learned, with probabilities clipped at 1e-6. `recent` covers the last 1000.
        `auc` needs two classes, and a figure that is not defined yet is `null`. The means are given only in `history`.
      properties:
        {log_loss: *figure, accuracy: *figure, auc: *figure, rmse: *figure, mae: *figure, mean_prediction: *figure, mean_outcome: *figure}
    DriftEvent:
      type: object
      description: A time when the model got worse. The loss is log loss, or absolute error for a regression.
      properties: {examples: *count, loss_before: *number, loss_after: *number}
    Quality:
      type: object
      required: [lifetime, recent, history, drift_events, confusion, roc, calibration]
      properties:
        lifetime: *metrics
        recent: *metrics
        history:
          type: array
          description: Blocks of `count` examples that end at `examples`. The baseline predicts the class rates, or the mean.
          items: {type: object, properties: {examples: *count, count: *count, model: *metrics, baseline: *metrics}}
        drift_events: {type: array, items: *drift}
        confusion:
          type: object
          description: The weight of each true class (row) and predicted class (column), for the first 32 classes.
          properties: {classes: *names, weights: {type: array, items: &numbers {type: array, items: *number}}}
        roc: {type: array, items: *numbers, description: Pairs of the false and the true positive rate.}
        calibration:
          type: array
          items: {type: object, properties: {predicted: *number, observed: *number, weight: *number}}
    Snapshot:
      type: object
      required: [id, examples, created_at, bytes, requested]
      properties:
        id: *string
        examples: *learned-count
        created_at: {type: string, format: date-time}
        bytes: {type: integer, description: The size of the model file.}
        requested: {type: boolean, description: "Whether it was asked for, so that automatic ones do not push it out."}
