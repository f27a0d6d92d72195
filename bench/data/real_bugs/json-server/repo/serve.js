const jsonServer = require('./lib/server');

const app = jsonServer.create();
app.use(jsonServer.defaults({ logger: false }));
app.use(jsonServer.bodyParser);
app.use(jsonServer.rewriter(require('./routes.json')));
app.use(require('./fingerprint'));
app.use(jsonServer.router(require('./db')()));
app.listen(Number(process.argv[2]), '127.0.0.1');
