// Reads the model; ../model_writer.h has its format. It may have millions of nodes, so it stays in
// typed arrays.

class ColumnReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.position = 0;
  }

  varint() {
    let value = 0;
    for (let scale = 1;; scale *= 128) {
      const byte = this.bytes[this.position++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  /**
   * @param {boolean} isWide @returns {[Uint32Array | Float64Array, boolean]} And if any is not 0.
   */
  column(isWide) {
    const count = this.varint();
    const values = isWide ? new Float64Array(count) : new Uint32Array(count);
    let hasAny = false;
    for (let at = 0; at < count; ++at) {
      const value = this.varint();
      if (value === 0) {
        at += this.varint();
      } else {
        values[at] = value;
        hasAny = true;
      }
    }
    return [values, hasAny];
  }
}

/**
 * Undoes the signed steps between the numbers of texts.
 * @param {Uint32Array} steps
 */
function textNumbers(steps) {
  let last = 0;
  return steps.map(step => step === 0 ? 0 : last += step % 2 ? (step - 1) / 2 : -step / 2);
}

/** @param {string} text */
function textHash(text) {
  let hash = 0;
  for (let at = 0; at < text.length; ++at) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return hash;
}

export class Model {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    const end = bytes.indexOf(10);
    /** @type {Facts} */
    this.facts = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
    /** @type {Record<string, Float64Array | undefined>} By row; none of those that are all 0. */
    this.figures = {};
    /** @type {Record<string, any>} */
    const columns = {};
    const reader = new ColumnReader(bytes.subarray(end + 1));
    for (const name of this.facts.columns) {
      const isIndex = /^(node|frame|row|sampleSteps)/.test(name);
      const [values, hasAny] = reader.column(!isIndex);
      if (isIndex || name.startsWith("sample"))
        columns[name] = values;
      else if (hasAny)
        this.figures[name] = /** @type {Float64Array} */ (values);
    }
    const byFrame = (/** @type {string} */ name) => {
      const values = new Uint32Array(columns[name] ? columns[name].length + 1 : 1);
      values.set(columns[name] || [], 1);
      return values;
    };
    this.frameNames = textNumbers(byFrame("frameNames"));
    this.framePlaces = textNumbers(byFrame("framePlaces"));
    this.frameModules = byFrame("frameModules");
    this.frameScopes = byFrame("frameScopes");

    /** @type {Uint32Array} */ this.nodeFrames = columns.nodeFrames;
    this.nodeCallers = new Uint32Array(this.nodeFrames.length);
    this.nodeEnds = new Uint32Array(this.nodeFrames.length);  // One past the last that it calls.
    this.readTree(columns.nodeChildren);

    /** @type {Uint32Array} */ this.rowNodes = columns.rowSteps;
    /** @type {Uint32Array} */ this.rowGroups = columns.rowGroups;
    /** @type {Uint32Array} */ this.rowThreads = columns.rowThreads;
    /** @type {Uint32Array} */ this.rowRemarks = columns.rowRemarks;
    /** @type {Uint32Array} */ this.sampleMoments = columns.sampleSteps;
    /** @type {Float64Array} */ this.sampleBytes = columns.sampleBytes;
    /** @type {Float64Array} */ this.sampleBlocks = columns.sampleBlocks;
    /** @type {Float64Array} */ this.sampleErrors = columns.sampleErrors;
    this.firstSamples = new Uint32Array(this.rowNodes.length + 1);
    this.readRows(columns.rowSamples);

    /** @type {string[]} */ this.lowerTexts = [];
    /** @type {Map<string, number>} */ this.nodesByKey = new Map();
  }

  /** @param {Uint32Array} childCounts */
  readTree(childCounts) {
    const {nodeFrames, nodeCallers, nodeEnds} = this;
    const lastAfter = new Uint32Array(2 * this.frameNames.length);
    let [framesUsed, caller, context] = [0, 0, 0];
    nodeEnds[0] = nodeFrames.length;
    for (let node = 1; node < nodeFrames.length; ++node) {
      const code = nodeFrames[node];
      const frame = code === 0 ? lastAfter[context] : code === 1 ? ++framesUsed : code - 1;
      nodeFrames[node] = lastAfter[context] = frame;
      nodeCallers[node] = caller;
      --childCounts[caller];
      context = 2 * frame;
      for (caller = node; caller !== 0 && childCounts[caller] === 0; caller = nodeCallers[caller]) {
        nodeEnds[caller] = node + 1;
        context = 2 * nodeFrames[caller] + 1;
      }
    }
  }

  /** @param {Uint32Array} sampleCounts */
  readRows(sampleCounts) {
    const {rowNodes, firstSamples, sampleMoments, sampleBytes, sampleBlocks} = this;
    const {allocated, allocations} = this.figures;
    for (let row = 0, sample = 0; row < rowNodes.length; ++row) {
      if (row !== 0) rowNodes[row] += rowNodes[row - 1];
      const end = firstSamples[row + 1] = sample + sampleCounts[row];
      for (let moment = 0; sample < end; ++sample) {
        sampleMoments[sample] = moment += sampleMoments[sample];
        const bytes = sampleBytes[sample];
        const blocks = sampleBlocks[sample];
        if (bytes !== 0)
          sampleBytes[sample] = bytes === 1 && allocated ? allocated[row] : bytes - 1;
        if (blocks !== 0)
          sampleBlocks[sample] = blocks === 1 && allocations ? allocations[row] : blocks - 1;
      }
    }
  }

  /**
   * The first row of this node or a later one.
   * @param {number} node @returns {number}
   */
  firstRow(node) {
    let [low, high] = [0, this.rowNodes.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.rowNodes[middle] < node)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  /** @param {number} node */
  frameAt(node) {
    const {texts} = this.facts;
    const frame = this.nodeFrames[node];
    return {
      name: node === 0 ? "all" : texts[this.frameNames[frame]],
      place: texts[this.framePlaces[frame]],
      module: texts[this.frameModules[frame]],
      scope: texts[this.frameScopes[frame] >> 1],  // Empty for one that reports leave out.
      isAllocator: this.frameScopes[frame] % 2 === 1,
    };
  }

  /**
   * The innermost frame first.
   * @param {number} node
   */
  stackAt(node) {
    const frames = [];
    for (; node !== 0; node = this.nodeCallers[node]) frames.push(this.frameAt(node));
    return frames;
  }

  /**
   * By frame: whether its name, place, module or scope has this text, or it reads "name (place)".
   * @param {string} wanted In lower case.
   */
  framesMatching(wanted) {
    if (this.lowerTexts.length === 0)
      this.lowerTexts = this.facts.texts.map(text => text.toLowerCase());
    const having = (/** @type {string} */ part) => {
      const found = new Uint8Array(this.lowerTexts.length);
      for (let at = 1; at < found.length; ++at) found[at] = +this.lowerTexts[at].includes(part);
      return found;
    };
    const whole = having(wanted);
    const halves = /^(.+?)\s+\(?([^\s(]*?)\)?$/.exec(wanted);
    const [first, second] = halves ? [having(halves[1]), having(halves[2])] : [whole, whole];
    const matches = new Uint8Array(this.frameNames.length);
    for (let frame = 1; frame < matches.length; ++frame) {
      const name = this.frameNames[frame];
      const place = this.framePlaces[frame];
      const module = this.frameModules[frame];
      matches[frame] = whole[name] | whole[place] | whole[module] |
        whole[this.frameScopes[frame] >> 1] | first[name] & (second[place] | second[module]);
    }
    return matches;
  }

  /** @param {number} callersHash @param {number} frameHash */
  static pathHash(callersHash, frameHash) {
    return Math.imul(callersHash ^ callersHash >>> 15 ^ frameHash, 2246822519) + 1 | 0;
  }

  /** @param {number} frame */
  frameHash(frame) {
    const numbers = [
      this.frameNames[frame], this.framePlaces[frame], this.frameModules[frame],
      this.frameScopes[frame] >> 1
    ];
    return textHash(numbers.map(number => this.facts.texts[number]).join("\n"));
  }

  /**
   * Names a node in any later model too, where its number differs.
   * @param {number} node
   */
  keyOf(node) {
    const hashes = [];
    for (let each = node; each !== 0; each = this.nodeCallers[each])
      hashes.push(this.frameHash(this.nodeFrames[each]));
    const key = node === 0 ? "" : `${hashes.length}.${hashes.reduceRight(Model.pathHash, 0) >>> 0}`;
    this.nodesByKey.set(key, node);
    return key;
  }

  /**
   * The root if there is no such node.
   * @param {string} key
   */
  nodeOf(key) {
    if (key !== "" && !this.nodesByKey.has(key)) {
      const [wantedDepth, wantedHash] = key.split(".").map(Number);
      const frameHashes = new Int32Array(this.frameNames.length);
      /** @type {(caller: number, depth: number, hash: number) => number} */
      const find = (caller, depth, hash) => {
        if (depth >= wantedDepth) return hash >>> 0 === wantedHash ? caller : 0;
        let found = 0;
        for (let node = caller + 1; node < this.nodeEnds[caller] && !found;
             node = this.nodeEnds[node]) {
          const frame = this.nodeFrames[node];
          if (frameHashes[frame] === 0) frameHashes[frame] = this.frameHash(frame);
          found = find(node, depth + 1, Model.pathHash(hash, frameHashes[frame]));
        }
        return found;
      };
      this.nodesByKey.set(key, find(0, 0, 0));
    }
    return this.nodesByKey.get(key) || 0;
  }
}

/** @param {Blob} packed */
export async function readModel(packed) {
  const plain = new Response(packed.stream().pipeThrough(new DecompressionStream("deflate")));
  return new Model(new Uint8Array(await plain.arrayBuffer()));
}
