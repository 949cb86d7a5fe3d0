// The kinds of request. Each is known by `marks`, fields that no other kind has, and has its `call` in the SDK.

export const KINDS = {
  price: { marks: ["contract"], schema: "Request", path: "/v1/price", queue: "/v1/jobs", call: "price" },
  chain: { marks: ["options"], schema: "ChainRequest", path: "/v1/option-chains", call: "price_chain" },
  portfolio: { marks: ["market"], schema: "PortfolioRequest", path: "/v1/portfolios", call: "price_portfolio" },
  calibration: { marks: ["swaptions", "surface"], schema: "CalibrationRequest", path: "/v1/calibrations", call: "calibrate" },
};

export const kindOf = (request) => Object.keys(KINDS).find((kind) => KINDS[kind].marks.some((name) => name in request));
