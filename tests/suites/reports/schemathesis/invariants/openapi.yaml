openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /health:
    get:
      responses:
        "200":
          description: It is up.
          content:
            application/json:
              schema: {type: string}
  /total:
    get:
      parameters:
        - {name: quantity, in: query, required: true, schema: {type: integer, minimum: 1, maximum: 2}}
      responses:
        "200":
          description: What the order costs.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Total"}
        "400":
          description: The quantity is wrong.
components:
  schemas:
    Total: {type: integer, enum: [5, 8]}
