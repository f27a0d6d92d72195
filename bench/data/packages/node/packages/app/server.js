const { total } = require("price");
require("http")
  .createServer((request, response) => response.end(String(total(7, 2))))
  .listen(process.env.PORT, "127.0.0.1");
