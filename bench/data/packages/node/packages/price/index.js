const { FEE } = require("fee");
exports.total = (price, quantity) => Number(price) * Number(quantity) + Number(FEE);
