from tests.trace.test_python_values import results

DRIVER = """\
const cases = require("./cases.js");
require("readline").createInterface({ input: process.stdin }).on("line", async (name) => {
  await cases[name]?.();
  console.log();
});
"""

CASES = """\
function add(items, { extra }, scale = 10) {
  const sum = items[0] + extra;
  return sum * scale;
}
async function fetchKey(key) {
  await null;
  return key.toUpperCase();
}
const same = (value) => value;
function refuse(why) {
  throw new RangeError(why);
}
function swallow(code) {
  const fallback = 1;
  try {
    return refuse(code);
  } catch (error) {
    return fallback;
  }
}
function bare() {
  try {
    refuse("bare");
  } catch {
    same(0);
  }
}
function again() {
  try {
    refuse("again");
  } catch (error) {
    same(0);
    throw error;
  }
}
class Order {
  id = 1n;
  get total() {
    process.exit(9);
  }
}
const trip = () => process.exit(9);
const traps = { get: trip, has: trip, ownKeys: trip, getPrototypeOf: trip, getOwnPropertyDescriptor: trip };
const [proxy, trapped] = [new Proxy({}, traps), { kept: 1, toJSON: trip, toString: trip }];
Object.defineProperty(trapped, "lazy", { get: trip, enumerable: true });
const heir = Object.create(proxy);

exports.calls = async () => {
  add([1], { extra: 2 });
  await fetchKey("a");
};
exports.errors = () => {
  swallow("USD");
  bare();
  try {
    again();
  } catch {}
};
exports.hot = () => {
  for (let number = 0; number < 100000; number++) same(number);
  swallow("after");
};
exports.kinds = () => {
  same([new Order(), new Date(0), new Map([["a", new Set([null])]]), Buffer.alloc(2), "a".repeat(300)]);
  same(proxy);
  same(trapped);
  same([heir]);
};
"""


def test_values_in_node(bench, node):
    bench.write("cases.js", CASES)
    coverage = bench.converse([node, "-e", DRIVER], "calls", "errors", "hot", "kinds")

    assert [
        (each.function, each.line, dict(each.arguments), each.result) for each in coverage.returns["calls"][:2]
    ] == [
        ("add", 3, {"items": "[1]", "extra": "2", "scale": "10"}, "30"),
        ("fetchKey", 7, {"key": '"a"'}, '"A"'),
    ]
    assert [(each.function, each.error, dict(each.variables)) for each in coverage.caught["errors"]] == [
        ("swallow", 'RangeError("USD")', {"code": '"USD"', "fallback": "1"}),
        ("bare", "<not bound to a name>", {}),
    ]
    assert results(coverage, "hot", "same") == ["0", "1", "2", "3"]
    assert results(coverage, "hot", "swallow") == ["1"]
    assert results(coverage, "kinds", "same") == [
        '[Order{"id": 1n}, Date("1970-01-01T00:00:00.000Z"), Map{"a": Set{null}}, <Buffer>, <300 characters>]',
        "<Proxy>",
        '{"kept": 1, "toJSON": <function>, "toString": <function>, "lazy": <getter>}',
        "[{}]",
    ]


def test_a_project_whose_errors_have_getters_gets_lines_only(bench, node):
    refusal = "class Refusal extends Error { get message() { process.exit(9); } }\n"
    bench.write("cases.js", refusal + "exports.make = () => new Refusal();\n")
    coverage = bench.converse([node, "-e", DRIVER], "make")
    assert (2 in coverage.lines["make"]["cases.js"], coverage.returns) == (True, {})
