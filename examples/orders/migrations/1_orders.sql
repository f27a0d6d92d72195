CREATE TABLE stock (
    item text PRIMARY KEY,
    quantity integer NOT NULL
);

CREATE TABLE orders (
    id serial PRIMARY KEY,
    item text NOT NULL REFERENCES stock,
    quantity integer NOT NULL,
    total integer NOT NULL,
    status text NOT NULL DEFAULT 'placed'
);

INSERT INTO stock VALUES ('kettle', 5), ('mug', 20), ('teapot', 3);
