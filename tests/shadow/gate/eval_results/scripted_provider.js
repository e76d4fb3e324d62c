// A scripted model for promptfoo, which doubles a number. A broken one is wrong on 1 and fails on 3.
module.exports = class {
  constructor(options) {
    this.options = options;
  }
  id() {
    return "scripted";
  }
  async callApi(prompt) {
    const number = parseInt(prompt);
    const broken = this.options.config.broken;
    if (broken && number === 3) return { error: "Scripted failure." };
    const output = String(broken && number === 1 ? 0 : 2 * number);
    return { output, cost: 0.001, tokenUsage: { total: 12, prompt: 10, completion: 2 } };
  }
};
