const fs = require('fs');
const S3rver = require('./lib/s3rver');

fs.mkdirSync('.data', { recursive: true });
const port = Number(process.argv[2]);
new S3rver({ address: '127.0.0.1', port, directory: '.data', silent: true }).run();
