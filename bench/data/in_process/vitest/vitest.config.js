export default { test: { setupFiles: ["./harness.js"] } };
