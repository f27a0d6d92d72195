// Tells loopd the routes of the Express and Fastify applications in this process. Built-in modules only.
// loopd/trace/route_tables.py describes the answer.
"use strict";

const Module = require("module");

const FIELDS_HEADER = "x-loopd-fields";
const expressApps = new Set();
const served = new Set();
const mounts = new WeakMap(); // a layer's paths, of which Express keeps only a compiled form
const innerApps = new WeakMap(); // the application that a layer hides in a closure
const fastifyApps = [];

// Nothing that goes wrong here may reach the service.
function quietly(action) {
  try {
    return action();
  } catch {}
}

// Run `note` before each call of a method, and whatever it returns after the call.
function watch(owner, name, note) {
  const original = owner[name];
  owner[name] = function (...given) {
    const after = quietly(() => note(this, given));
    const result = original.apply(this, given);
    if (typeof after === "function") quietly(after);
    return result;
  };
}

// Express 4 has `_router`, and throws if `router` is read.
const stackOf = (owner) => owner.stack ?? (owner.lazyrouter ? owner._router : owner.router)?.stack ?? [];

function watchExpress(express) {
  watch(express.Router.prototype.use ? express.Router.prototype : express.Router, "use", (router, given) => {
    const before = router.stack.length;
    const paths = [given[0]].flat(Infinity).filter((each) => typeof each !== "function");
    return () => router.stack.slice(before).forEach((layer) => mounts.set(layer, paths.length ? paths : [""]));
  });
  watch(express.application, "use", (app, given) => () => {
    const handlers = given.flat(Infinity).filter((each) => typeof each === "function");
    const layers = stackOf(app).slice(-handlers.length);
    handlers.forEach((each, index) => expressApps.has(each) && innerApps.set(layers[index], each));
  });
  watch(express.application, "init", (app) => void expressApps.add(app));
  watch(express.application, "handle", (app, [request, response, next]) => {
    if (!next) served.add(app);
    if (!next && request.headers[FIELDS_HEADER]) reportFields(request, response);
  });
}

// Express describes no body. So where loopd asks, the reply names the fields that the handler looked for.
function reportFields(request, response) {
  const read = new Set();
  const watched = (value, above) =>
    value?.constructor !== Object || above.length > 1
      ? value
      : new Proxy(value, {
          get(target, key) {
            if (typeof key !== "string" || key in Object.prototype) return target[key];
            read.add([...above, key].map(encodeURIComponent).join("/"));
            return Object.isFrozen(target) ? target[key] : watched(target[key], [...above, key]);
          },
        });
  let body;
  const set = (value) => (body = watched(value, []));
  Object.defineProperty(request, "body", { get: () => body, set, configurable: true, enumerable: true });
  watch(response, "writeHead", () => void response.setHeader(FIELDS_HEADER, [...read].slice(0, 100).join(" ")));
}

// Give the templates of a path: two if a part of it is optional.
function templates(path) {
  if (path instanceof RegExp) {
    let number = 0;
    const named = (_group, name) => `{${name ?? `part${++number}`}}`;
    return [path.source.replace(/\((?:\?<(\w+)>)?[^()]*\)|\.[*+]/g, named).replace(/^\^|\??\$$|\\/g, "")];
  }
  const plain = path.replace(/(:\w+)\((?:[^()]|\([^()]*\))*\)/g, "$1").replace(/(\/:\w+)\?/g, "{$1}");
  const spellings = new Set([plain.replace(/\{[^{}]*\}/g, ""), plain.replace(/[{}]/g, "")]);
  return [...spellings].map((each) => each.replace(/[:*](\w+)\*?|\*/g, (_all, name) => `{${name ?? "rest"}}`));
}

function* expressRoutes(owner, prefix, above) {
  if (above.includes(owner)) return;
  for (const layer of stackOf(owner)) {
    const inner = innerApps.get(layer) ?? layer.handle;
    const paths = [layer.route?.path ?? mounts.get(layer) ?? ""].flat(Infinity).flatMap(templates);
    for (const path of paths.map((each) => (each === "/" ? prefix : prefix + each.replace(/^(?=[^/])/, "/")))) {
      if (layer.route) {
        for (const method of Object.keys(layer.route.methods)) yield [method.replace("_all", "get"), path || "/", {}];
      } else if (Array.isArray(inner.stack) || expressApps.has(inner)) {
        yield* expressRoutes(inner, path.replace(/\/$/, ""), [...above, owner]);
      }
    }
  }
}

function* fastifyRoutes(routes) {
  for (const { method, url, schema, shared } of routes) {
    // Shared schemas are put in place, as far as they do not recur.
    const inlined = (value, depth = 0) => {
      if (Array.isArray(value)) return value.map((each) => inlined(each, depth));
      if (!value || typeof value !== "object") return value;
      if (value.isFluentSchema) return inlined(value.valueOf(), depth);
      if (typeof value.$ref !== "string") {
        return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, inlined(each, depth)]));
      }
      const [id, pointer = ""] = value.$ref.split("#");
      const target = pointer.split("/").slice(1).reduce((node, key) => node?.[key], shared()[id]);
      return depth < 3 && target ? inlined(target, depth + 1) : {};
    };
    const { body, params, querystring, query } = quietly(() => inlined(schema)) ?? {};
    const parameters = Object.entries({ path: params, query: querystring ?? query }).flatMap(([place, holder]) =>
      Object.entries(holder?.properties ?? {}).map(([name, each]) => {
        return { name, in: place, schema: each, required: holder.required?.includes(name) };
      }),
    );
    const requestBody = body && { content: body.content ?? { "application/json": { schema: body } } };
    for (const each of [method].flat()) {
      for (const path of templates(url)) yield [each.toLowerCase(), path, { parameters, requestBody }];
    }
  }
}

function document(framework, routes) {
  const paths = {};
  for (const [method, path, operation] of routes) (paths[path] ??= {})[method] ??= operation;
  return { openapi: "3.1.0", "x-framework": framework, paths };
}

function documents() {
  const roots = served.size ? [...served] : [...expressApps].filter((app) => !app.parent);
  return [
    ...roots.map((app) => document("Express", expressRoutes(app, "", []))),
    ...fastifyApps.map((routes) => document("Fastify", fastifyRoutes(routes))),
  ];
}

function start(address) {
  const seen = new WeakSet();
  const load = Module._load;
  Module._load = function (...given) {
    const loaded = load.apply(this, given);
    quietly(() => {
      if (typeof loaded !== "function" || loaded.name !== "createApplication" || !loaded.Router) return;
      if (!seen.has(loaded)) watchExpress(loaded);
      seen.add(loaded);
    });
    return loaded;
  };

  // It is exported because Node keeps only a weak reference to a channel.
  exports.channel = require("diagnostics_channel").channel("fastify.initialization");
  exports.channel.subscribe(({ fastify }) => {
    const routes = [];
    fastifyApps.push(routes);
    fastify.addHook("onRoute", function ({ method, url, schema }) {
      routes.push({ method, url, schema, shared: () => this.getSchemas() });
    });
  });

  const socket = require("net").connect(address);
  socket.unref();
  socket.on("error", () => {});
  socket.once("data", () => socket.end(JSON.stringify(quietly(documents) ?? []) + "\n"));
}

quietly(() => {
  if (process.env.LOOPD_ROUTES && require("worker_threads").isMainThread) start(process.env.LOOPD_ROUTES);
});
