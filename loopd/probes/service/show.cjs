// Describes a value in a short text, without running any of the service's code: no getter, proxy trap, iterator or
// toString. _loopd_show.py does the same for Python.
"use strict";

const { types } = require("util");

const MAX_DEPTH = 3;
const MAX_ITEMS = 10;
const MAX_FIELDS = 24;
const MAX_STRING = 200;
const ROOM = 300; // no further item is begun beyond this many characters

// These are taken before the service can replace them.
const { getOwnPropertyDescriptor, getPrototypeOf, keys } = Object;
const { stringify } = JSON;
const unbound = (method) => Function.prototype.call.bind(method);
const isoDate = unbound(Date.prototype.toISOString);
const [mapEntries, setValues] = [unbound(Map.prototype.entries), unbound(Set.prototype.values)];
const [mapSize, setSize] = [Map, Set].map((kind) => unbound(getOwnPropertyDescriptor(kind.prototype, "size").get));
const emitter = require("events").prototype;

const own = (object, key) => getOwnPropertyDescriptor(object, key)?.value;

// A long string is cut only between words and before any escape, so that the redactor still knows a secret in it.
function quoted(text) {
  if (text.length <= MAX_STRING) return stringify(text);
  const plain = stringify(text.slice(0, MAX_STRING)).slice(1).split("\\")[0];
  const start = plain.slice(0, Math.max(plain.lastIndexOf(" "), 0));
  return start ? `"${start}..." (${text.length} characters)` : `<${text.length} characters>`;
}

function prototypesOf(object) {
  const found = [];
  for (let each = getPrototypeOf(object); each && !types.isProxy(each); each = getPrototypeOf(each)) found.push(each);
  return found;
}

function classOf(prototypes) {
  const kind = prototypes.map((each) => own(each, "constructor")).find(Boolean);
  const name = typeof kind === "function" && !types.isProxy(kind) ? own(kind, "name") : "";
  return typeof name === "string" ? name.slice(0, 80) : "";
}

function joined(brackets, size, most, room, partAt) {
  const parts = [];
  while (parts.length < Math.min(size, most) && room > 0) {
    parts.push(partAt(parts.length, room));
    room -= parts[parts.length - 1].length + 2;
  }
  if (size > parts.length) parts.push(`<${size - parts.length} more>`);
  return brackets[0] + parts.join(", ") + brackets[1];
}

function showField(object, key, depth, room) {
  const field = getOwnPropertyDescriptor(object, key);
  return field?.get ? "<getter>" : show(field?.value, depth - 1, room);
}

function showObject(value, depth, room) {
  const [items, fields] = depth > 0 ? [MAX_ITEMS, MAX_FIELDS] : [0, 0];
  if (Array.isArray(value)) {
    return joined("[]", value.length, items, room, (at, left) => showField(value, at, depth, left));
  }
  if (types.isDate(value)) return `Date("${isoDate(value)}")`;
  if (types.isSet(value)) {
    const members = setValues(value);
    return "Set" + joined("{}", setSize(value), items, room, (_, left) => show(members.next().value, depth - 1, left));
  }
  if (types.isMap(value)) {
    const entries = mapEntries(value);
    const pair = (entry, left) => `${show(entry[0], 1, left)}: ${show(entry[1], depth - 1, left)}`;
    return "Map" + joined("{}", mapSize(value), fields, room, (_, left) => pair(entries.next().value, left));
  }
  const prototypes = prototypesOf(value);
  const name = classOf(prototypes);
  if (types.isNativeError(value)) return `${name}(${showField(value, "message", depth, room)})`;
  // Requests, replies and sockets are emitters, whose fields say nothing of the project.
  if (prototypes.includes(emitter) || ArrayBuffer.isView(value) || types.isPromise(value)) return `<${name}>`;
  const names = keys(value);
  const pair = (at, left) => `${quoted(names[at])}: ${showField(value, names[at], depth, left)}`;
  return (name === "Object" ? "" : name) + joined("{}", names.length, fields, room, pair);
}

function show(value, depth = MAX_DEPTH, room = ROOM) {
  if (typeof value === "string") return quoted(value);
  if (typeof value === "bigint") return BigInt.asIntN(256, value) === value ? `${value}n` : "<bigint>";
  if (typeof value === "function" || typeof value === "symbol") return `<${typeof value}>`;
  if (typeof value !== "object" || value === null) return `${value}`;
  if (types.isProxy(value)) return "<Proxy>";
  try {
    return showObject(value, depth, room);
  } catch {
    return "<object>";
  }
}

module.exports = { show };
