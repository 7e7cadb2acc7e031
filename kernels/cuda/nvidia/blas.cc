#include "kernels/cuda/nvidia/blas.h"

#include <cublasLt.h>

#include <array>
#include <bit>
#include <map>

#include "common/log.h"
#include "kernels/cuda/nvidia/library.h"

namespace graft::cuda {
namespace {

struct CublasLt {
  Library library{fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)};
  GRAFT_IMPORT(cublasLtCreate);
  GRAFT_IMPORT(cublasLtDestroy);
  GRAFT_IMPORT(cublasLtGetStatusString);
  GRAFT_IMPORT(cublasLtGetVersion);
  GRAFT_IMPORT(cublasLtMatmul);
  GRAFT_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  GRAFT_IMPORT(cublasLtMatmulDescCreate);
  GRAFT_IMPORT(cublasLtMatmulDescDestroy);
  GRAFT_IMPORT(cublasLtMatmulDescSetAttribute);
  GRAFT_IMPORT(cublasLtMatmulPreferenceCreate);
  GRAFT_IMPORT(cublasLtMatmulPreferenceDestroy);
  GRAFT_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  GRAFT_IMPORT(cublasLtMatrixLayoutCreate);
  GRAFT_IMPORT(cublasLtMatrixLayoutDestroy);
};

const CublasLt& Lt() {
  static const CublasLt functions;
  return functions;
}

void CheckBlas(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceFailure("cuBLASLt could not {}: {}", what, Lt().cublasLtGetStatusString(status));
}

template <typename Object, typename... Parameters, typename... Arguments>
std::shared_ptr<Object> Create(cublasStatus_t (*create)(Object**, Parameters...),
                               cublasStatus_t (*destroy)(Object*), Arguments... arguments) {
  Object* object = nullptr;
  CheckBlas(create(&object, arguments...), "set itself up");
  return {object, [destroy](Object* made) {
            const cublasStatus_t status = destroy(made);
            if (status != CUBLAS_STATUS_SUCCESS)
              WriteLog(LogLevel::kWarning, Lt().cublasLtGetStatusString(status));
          }};
}

std::shared_ptr<cublasLtMatrixLayoutOpaque_t> Layout(cudaDataType type, int rows, int columns,
                                                     int64_t leading) {
  return Create(Lt().cublasLtMatrixLayoutCreate, Lt().cublasLtMatrixLayoutDestroy, type, rows, columns,
                leading);
}

// Of every column, up to the 256 bytes that the heuristic assumes unless it is told.
uint32_t Alignment(const void* start, int64_t column_bytes) {
  return uint32_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(start) |
                                         static_cast<uintptr_t>(column_bytes) | 256U);
}

}  // namespace

using Alignments = std::array<uint32_t, 3>;

// The descriptors and the algorithm for one shape. Layouts describe matrices as they are stored, before op().
struct Plan {
  Plan(cublasLtHandle_t handle, const BlasProduct& product, const Alignments& alignments)
      : operation(Create(Lt().cublasLtMatmulDescCreate, Lt().cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F,
                         CUDA_R_32F)),
        a(product.transpose_a ? Layout(CUDA_R_16BF, product.k, product.m, product.lda)
                              : Layout(CUDA_R_16BF, product.m, product.k, product.lda)),
        b(product.transpose_b ? Layout(CUDA_R_16BF, product.n, product.k, product.ldb)
                              : Layout(CUDA_R_16BF, product.k, product.n, product.ldb)),
        c(Layout(product.c_type == Type::kFloat32 ? CUDA_R_32F : CUDA_R_16BF, product.m, product.n,
                 product.ldc)) {
    const auto orient = [&](cublasLtMatmulDescAttributes_t factor, bool transposed) {
      const int32_t value = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
      CheckBlas(Lt().cublasLtMatmulDescSetAttribute(operation.get(), factor, &value, sizeof value),
                "transpose");
    };
    orient(CUBLASLT_MATMUL_DESC_TRANSA, product.transpose_a);
    orient(CUBLASLT_MATMUL_DESC_TRANSB, product.transpose_b);

    const auto preference = Create(Lt().cublasLtMatmulPreferenceCreate, Lt().cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      CheckBlas(Lt().cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value),
                "take a preference");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{Blas::kWorkspaceBytes});
    // The other schemes would add up a split product's parts in bf16.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments[0]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments[1]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments[2]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments[2]);

    int found = 0;
    CheckBlas(Lt().cublasLtMatmulAlgoGetHeuristic(handle, operation.get(), a.get(), b.get(), c.get(), c.get(),
                                                  preference.get(), 1, &choice, &found),
              "choose an algorithm");
    CheckBlas(found == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : choice.state, "choose an algorithm");
  }

  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> a, b, c;
  cublasLtMatmulHeuristicResult_t choice{};
};

class Blas::Plans {
 public:
  Plans(cudaStream_t stream, void* workspace) : stream_(stream), workspace_(workspace) {}

  void Multiply(const BlasProduct& product) {
    constexpr size_t kPlanLimit = 1 << 14;
    if (plans_.size() > kPlanLimit) plans_.clear();  // A queued product no longer needs its descriptors.
    const Alignments alignments = {Alignment(product.a, 2 * product.lda),
                                   Alignment(product.b, 2 * product.ldb),
                                   Alignment(product.c, SizeOf(product.c_type) * product.ldc)};
    const Key key{product.transpose_a,
                  product.transpose_b,
                  product.c_type,
                  {product.m, product.n, product.k, product.lda, product.ldb, product.ldc},
                  alignments};
    const Plan& plan = plans_.try_emplace(key, handle_.get(), product, alignments).first->second;
    // Alpha and beta are read from the host during the call.
    CheckBlas(
        Lt().cublasLtMatmul(handle_.get(), plan.operation.get(), &product.alpha, product.a, plan.a.get(),
                            product.b, plan.b.get(), &product.beta, product.c, plan.c.get(), product.c,
                            plan.c.get(), &plan.choice.algo, workspace_, kWorkspaceBytes, stream_),
        "multiply");
  }

 private:
  using Key = std::tuple<bool, bool, Type, std::array<int64_t, 6>, Alignments>;

  cudaStream_t stream_;
  void* workspace_;
  std::shared_ptr<cublasLtContext> handle_ = Create(Lt().cublasLtCreate, Lt().cublasLtDestroy);
  std::map<Key, Plan> plans_;
};

std::string Blas::Version() {
  const size_t version = Lt().cublasLtGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

Blas::Blas(cudaStream_t stream, void* workspace) : plans_(std::make_unique<Plans>(stream, workspace)) {}
Blas::~Blas() = default;

void Blas::Multiply(const BlasProduct& product) { plans_->Multiply(product); }

}  // namespace graft::cuda
