//// rotate_small
// Jacobi's method for Hermitian matrices of a small order N. A work-item has a whole one in registers,
// and reads only its lower triangle. The eigenvectors are the columns of `vectors`. If a matrix is not
// finite or does not converge, its results are NaN and `flag` is `raised`.
$arithmetic
enum { N = $order, MOST_SWEEPS = 20 };
if (id >= count)
    return;
number a[N][N], v[N][N];
real d[N], largest = 0;
bool is_finite = true;
#pragma unroll
for (int i = 0; i < N; ++i) {
    #pragma unroll
    for (int j = 0; j <= i; ++j) {
        const number element = matrix[(id * N + i) * N + j];
        a[i][j] = i == j ? FROM_REAL(REAL(element)) : element;
        is_finite &= isfinite(REAL(a[i][j])) && isfinite((real)IMAGINARY(a[i][j]));
        largest = fmax(largest, fmax(fabs(REAL(a[i][j])), fabs((real)IMAGINARY(a[i][j]))));
    }
}
// With the largest element near 1, no square overflows.
const int exponent = is_finite && largest != 0 ? ilogb(largest) : 0;
#pragma unroll
for (int i = 0; i < N; ++i) {
    #pragma unroll
    for (int j = 0; j <= i; ++j) {
        a[i][j] = SCALED(a[i][j], -exponent);
        a[j][i] = CONJUGATE(a[i][j]);
        v[i][j] = v[j][i] = FROM_REAL(i == j);
    }
    d[i] = REAL(a[i][i]);
}
bool has_turned = is_finite;
for (int sweep = 0; has_turned && sweep < MOST_SWEEPS; ++sweep) {
    has_turned = false;
    #pragma unroll
    for (int p = 0; p < N; ++p) {
        #pragma unroll
        for (int q = p + 1; q < N; ++q) {
            const real square = SQUARE(a[p][q]);
            if (square <= EPSILON * EPSILON / 16 * fmax(fabs(d[p] * d[q]), EPSILON * EPSILON))
                continue;
            has_turned = true;
            // The tangent of the rotation is `ratio` times the size of the element that it removes.
            const real gap = (d[q] - d[p]) / 2, ratio = 1 / (gap + copysign(sqrt(gap * gap + square), gap));
            const real cosine = 1 / sqrt(1 + ratio * ratio * square);
            const number sine = a[p][q] * (ratio * cosine);
            d[p] -= ratio * square;
            d[q] += ratio * square;
            a[p][q] = a[q][p] = 0;
            #pragma unroll
            for (int k = 0; k < N; ++k) {
                const number x = v[k][p], y = v[k][q], left = a[k][p], right = a[k][q];
                v[k][p] = LESS(cosine * x, CONJUGATE(sine), y);
                v[k][q] = LESS(cosine * y, -sine, x);
                if (k != p && k != q) {
                    a[k][p] = LESS(cosine * left, CONJUGATE(sine), right);
                    a[k][q] = LESS(cosine * right, -sine, left);
                    a[p][k] = CONJUGATE(a[k][p]);
                    a[q][k] = CONJUGATE(a[k][q]);
                }
            }
        }
    }
}
const bool has_failed = has_turned || !is_finite;
if (has_failed)
    *flag = raised;
#pragma unroll
for (int j = 0; j < N; ++j) {
    int rank = 0;
    #pragma unroll
    for (int other = 0; other < N; ++other)
        rank += !has_failed && d[other] != d[j] ? d[other] < d[j] : other < j;
    values[id * N + rank] = has_failed ? NAN : ldexp(d[j], exponent);
    #pragma unroll
    for (int i = 0; i < N; ++i)
        vectors[(id * N + i) * N + rank] = has_failed ? FROM_REAL(NAN) : v[i][j];
}
